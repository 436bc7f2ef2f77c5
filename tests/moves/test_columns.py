import shutil

import numpy as np
import pyarrow as pa
import pytest

import ssae
import tiny
from ssae import SSAEError, Step, Trace
from ssae.settings import Use
from ssae.store.move_inputs import open_moves

GAPPED = [
    Trace("gap", "Why?", (Step("First."), Step(""), Step("Last."))),
    Trace("no steps", "Why not?", ()),
    Trace("only a gap", "How?", (Step(" "),)),
]


def test_any_encoding_writes_the_moves(with_head, tmp_path):
    rows = ssae.encode(GAPPED + tiny.TRACES[:6], with_head, tmp_path / "whole").table()
    assert rows.schema.field("move_probabilities").type == pa.struct(dict.fromkeys(tiny.MOVES, pa.float32()))
    for row in rows.to_pylist():
        moves, marks = row["move_probabilities"], row["mark_probabilities"]
        if row["text"].strip():
            assert row["move"] == max(moves, key=moves.get)
            assert sum(moves.values()) == pytest.approx(1)
            assert row["marks"] == [mark for mark in ("doubt", "backtrack") if marks[mark] >= 0.6]
        else:
            assert (row["move"], moves, row["marks"], marks) == (None, None, [], None)
    assert len(set(rows["move"].to_pylist())) > 2 and any(rows["marks"].to_pylist())

    alone = ssae.encode(tiny.TRACES[5:6], with_head, tmp_path / "alone", codes_only=True, cache=False).table()
    plans = [table.flatten()["move_probabilities.plan"].to_numpy() for table in (alone, rows[-len(alone) :])]
    np.testing.assert_allclose(*plans, atol=1e-3)


def test_another_head_makes_a_store_stale(with_head, tmp_path):
    model = shutil.copytree(with_head, tmp_path / "model")
    store = ssae.encode(tiny.TRACES[:3], model, tmp_path / "codes")
    assert open_moves(store, None, Use()).is_stored
    tiny.add_head(model, moves=("a", "b"), marks=())
    with pytest.raises(SSAEError, match="head for moves was"):
        ssae.encode(tiny.TRACES[:3], model, tmp_path / "codes")
    rows = open_moves(store, None, Use()).store.table()
    assert set(rows["move"].to_pylist()) <= {"a", "b"} and not any(rows["marks"].to_pylist())


def test_a_model_without_a_head_writes_no_moves(trained, tmp_path):
    store = ssae.encode(tiny.TRACES[:3], trained, tmp_path / "codes")
    assert store.info.head is None and "move" not in store.columns
    with pytest.raises(SSAEError, match="fit-moves"):
        open_moves(store, trained, Use())
