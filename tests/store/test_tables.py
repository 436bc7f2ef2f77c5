import json
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import ssae
import tiny
from ssae import CodeStore, SSAEError, Trace
from ssae.settings import Use
from ssae.store import columns, writing
from ssae.store.inputs import Inputs

FIELDS = {"by": "m", "score": 1, "Text": True, "mixed": 2, "nested": {"a": [1]}}
TRACES = [
    *tiny.TRACES[:20],
    Trace("none", "No solution?", ()),
    replace(tiny.TRACES[20], metadata=FIELDS, cut_off=True),
    Trace("last", "None either?", (), metadata={"score": 0.5, "mixed": "a"}),
]


@pytest.fixture(scope="module", params=["frozen", "paper"])
def model(request):
    made = tiny.model(recipe=request.param)
    made.backbone.chunk_tokens = 600
    return made


@pytest.fixture
def store(model, tmp_path):
    return ssae.encode(TRACES, model, tmp_path / "codes")


def test_pandas_polars_and_duckdb_open_the_folder_as_it_is(store):
    expected = [(trace.id, number, step.text) for trace in TRACES for number, step in enumerate(trace.steps)]
    columns = ["trace_id", "step", "text"]
    assert store.info.parts > 2
    assert list(pd.read_parquet(store.folder)[columns].itertuples(index=False, name=None)) == expected
    assert pl.read_parquet(store.folder).select(columns).rows() == expected
    assert duckdb.read_parquet(f"{store.folder}/*.parquet").select(*columns).fetchall() == expected


def test_the_store_holds_what_the_model_encodes(model, store):
    encoded, rows = model.encode(TRACES, logprobs=True), store.table().to_pylist()
    np.testing.assert_allclose(
        store.matrix().toarray(), torch.cat([trace.codes for trace in encoded]), atol=2e-4
    )
    assert [row["logprob"] for row in rows] == pytest.approx(
        torch.cat([e.logprobs for e in encoded]).tolist(), abs=0.01
    )
    assert [row["trace"] for row in rows] == [n for n, trace in enumerate(TRACES) for _ in trace.steps]
    last = rows[-len(TRACES[21].steps)]
    assert json.loads(last["trace_metadata"]) == FIELDS
    assert json.loads(last["step_metadata"]) == TRACES[21].steps[0].metadata
    assert last["values"] == sorted(last["values"], reverse=True)
    assert "".join(last["tokens"]) == last["text"]
    triggers = encoded[21].triggers
    assert last["triggers"] == (None if triggers is None else triggers[0, last["features"]].tolist())


def test_a_run_comes_back_with_its_turns_and_other_results_give_other_codes(model, tmp_path):
    text = "Look.\n<search>a</search><result>{}</result>\nSeen.\n<search>b</search><result></result>"
    runs = [ssae.make_trace("Q?", text.format(result), result) for result in ("7 pens", "no such thing")]
    store = ssae.encode(runs, model, tmp_path / "runs")
    assert [stored.trace for stored in store.encoded()] == runs
    assert pl.read_parquet(store.folder)["kind"].to_list() == ["text", "call"] * 4
    first, second = np.split(store.matrix().toarray(), 2)
    np.testing.assert_allclose(first[:2], second[:2], atol=2e-4)
    assert not np.allclose(first[2], second[2], atol=2e-4)


def test_a_stopped_job_writes_only_the_files_it_lacks(model, store, tmp_path, monkeypatch):
    written, write = [], writing.write_part

    def failing_once(path, info, tables, _):
        written.append(path.name)
        write(path, info, (1 / 0 for _ in tables) if len(written) == 2 else tables)

    monkeypatch.setattr(writing, "write_part", failing_once)
    with pytest.raises(ZeroDivisionError):
        ssae.encode(TRACES, model, tmp_path / "broken")
    with pytest.raises(SSAEError, match=r"has 1 of its \d files"):
        CodeStore(tmp_path / "broken")
    assert ssae.encode(TRACES, model, tmp_path / "broken").table() == store.table()
    assert written.count("part-00000.parquet") == 1


def test_a_store_of_other_data_or_another_model_is_left_alone(model, store):
    before = store.table()
    with pytest.raises(SSAEError, match="data was"):
        ssae.encode(TRACES[1:], model, store.folder)
    with pytest.raises(SSAEError, match=f"model was {model.identity()}, is"):
        ssae.encode(TRACES, tiny.model(width=8), store.folder)
    assert CodeStore(store.folder).table() == before


def test_traces_without_steps_may_fill_whole_files(model, tmp_path):
    traces = [*(Trace(str(n), "No solution?", ()) for n in range(50)), *tiny.TRACES[:20]]
    store = ssae.encode(traces, model, tmp_path / "codes")
    assert store.matrix().shape[0] == len(store) == len(pd.read_parquet(store.folder))


def test_the_traces_come_back_whole_with_their_numbers(store):
    assert list(store.traces(empty=True)) == list(enumerate(TRACES))
    assert dict(store.traces()) == {number: trace for number, trace in enumerate(TRACES) if trace.steps}
    assert [store.trace(number) for number in (0, 20, 21, 22)] == [TRACES[0], *TRACES[20:]]
    with pytest.raises(SSAEError, match="no trace number 23"):
        store.trace(23)


def test_the_table_of_traces_opens_in_one_line_with_the_users_fields_as_columns(store):
    columns = ["trace", "trace_id", "steps", "cut_off", "by", "score", "field_Text"]
    expected = [(n, trace.id, len(trace.steps), False, None, None, None) for n, trace in enumerate(TRACES)]
    expected[21] = (21, TRACES[21].id, len(TRACES[21].steps), True, "m", 1.0, True)
    expected[22] = (22, "last", 0, False, None, 0.5, None)
    table = store.trace_table()
    assert [tuple(row.values()) for row in table.select(columns).to_pylist()] == expected
    assert not {"mixed", "nested"} & set(table.column_names)
    query = f"SELECT unnest(traces, recursive := true) FROM '{store.folder}/*.parquet'"
    assert duckdb.sql(query).select(*(f'"{name}"' for name in columns)).fetchall() == expected
    frame = pd.json_normalize(pd.read_parquet(store.folder, columns=["traces"]).traces.explode().dropna())
    polar = pl.read_parquet(store.folder)["traces"].explode().drop_nulls().struct.unnest()
    assert list(frame.trace_id) == list(polar["trace_id"]) == [trace.id for trace in TRACES]


def test_each_tokens_log_probability_is_the_backbones(model, store):
    (stored,) = store.encoded([3])
    (window,) = tiny.windows(model, [TRACES[3]])
    ids = torch.from_numpy(window.ids).long()
    ids = ids.masked_fill(ids < 0, model.layout.separator)
    plain = model.backbone.lm(ids[None]).logits[0, :-1].log_softmax(1).gather(1, ids[1:, None])[:, 0]
    spans = [(start, end) for start, end, *_ in window.parts.tolist()]
    assert stored.question_tokens == spans[0][0]
    for (start, end), tokens, logprobs in zip(spans, stored.token_ids, stored.token_logprobs, strict=True):
        assert tokens.tolist() == ids[start:end].tolist()
        np.testing.assert_allclose(logprobs, plain[start - 1 : end - 1], atol=0.01)


def test_under_the_native_layout_tokens_ids_and_log_probabilities_line_up(tmp_path):
    trace = ssae.make_trace("Q?", "Step 1: So 2 + 2 = 4.\n\nStep 2: It is 4 €.")
    (stored,) = ssae.encode([trace], tiny.model(layout="native"), tmp_path / "codes").encoded()
    lengths = [list(map(len, column)) for column in (stored.tokens, stored.token_ids, stored.token_logprobs)]
    assert lengths[0] == lengths[1] == lengths[2]


def test_a_column_maker_adds_its_columns(model, tmp_path, monkeypatch):
    def letters(chunk):
        return {"letters": np.array([len(step.text) for _, trace in chunk.traces for step in trace.steps])}

    monkeypatch.setattr(columns, "DATA_COLUMNS", (*columns.DATA_COLUMNS, letters))
    (stored,) = ssae.encode(TRACES[:2], model, tmp_path / "more").encoded([1])
    assert stored.rows["letters"].to_pylist() == [len(step.text) for step in TRACES[1].steps]


def test_any_changed_byte_is_named(model, tmp_path):
    (path,) = ssae.encode(TRACES[:1], model, tmp_path / "codes").folder.glob("*.parquet")
    whole = path.read_bytes()
    mark = whole.rindex(b"ssae-sha256:")
    for place in np.random.default_rng(0).permutation(len(whole))[:60]:
        if place not in range(mark, mark + 12):  # Without its mark it is a sound file that has no checksum.
            path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            with pytest.raises(SSAEError, match=f"{path.name} is damaged"):
                CodeStore(path.parent)


def test_shards_hold_whole_questions_and_open_as_the_store_of_a_single_run(model, tmp_path):
    traces = [*TRACES, *(replace(trace, id=f"again {trace.id}") for trace in TRACES[3:9])]
    single, folder = ssae.encode(traces, model, tmp_path / "single"), tmp_path / "sharded"
    shards = [ssae.encode(traces, model, folder, shard=shard) for shard in ("2/3", "0/3")]
    with pytest.raises(SSAEError, match="lacks these shards: 1/3"):
        CodeStore(folder)
    with pytest.raises(SSAEError, match="shards was 3, is 2"):
        ssae.encode(traces, model, folder, shard="1/2")
    shards.append(ssae.encode(traces, model, folder, shard="1/3"))
    questions = [{trace.question for _, trace in shard.traces()} for shard in shards]
    assert all(questions) and sum(map(len, questions)) == len(set().union(*questions))
    joined = CodeStore(folder)
    rounded = ["features", "values", "triggers", "norm", "logprob", "token_logprobs"]  # Batches differ.
    assert joined.table().drop_columns(rounded) == single.table().drop_columns(rounded)
    assert joined.trace_table() == single.trace_table()
    np.testing.assert_allclose(joined.matrix().toarray(), single.matrix().toarray(), atol=2e-4)
    assert (len(joined), joined.info.traces, joined.trace(20)) == (len(single), len(traces), traces[20])


def test_traces_are_read_once_so_codes_and_texts_agree(model, tmp_path):
    class Changing:
        passes = 0

        def __iter__(self):
            self.passes += 1
            return iter(TRACES[self.passes : self.passes + 2])

    store = Inputs.open(TRACES, model, Use()).of(Changing()).write_store(tmp_path / "codes")
    assert store.table() == ssae.encode(TRACES[1:3], model, tmp_path / "steady").table()
