import csv
import json

import pandas as pd
import pytest

import ssae
import stores
from ssae.cli.main import main
from ssae.store import events

SOLVED = ["set up: Ana has 3 boxes", "work:  ", "work: 3 * 4 = 12", "check: Right?", "---", "work: It is 12"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    first = {"side": "a", "note": "=HYPERLINK(1)", "steps": 7, "mixed": 1, "@at": "-5"}
    second = {"side": "b", "note": 'jabłek, "x"\n+1', "mixed": {"k": [1]}}
    traces = [
        stores.trace("q0", SOLVED, answer="12", correct=True, metadata=first),
        stores.trace("-q1", ["check: One", "work: Two"], cut_off=True, metadata=second),
        stores.trace("q2", ["work: \n"], metadata={"side": "b"}),
    ]
    return stores.write(tmp_path_factory.mktemp("store"), traces)


def test_a_row_has_the_fields_lengths_shares_and_first_answer_of_a_trace(store):
    frame = ssae.table(store)
    assert frame.iloc[0].dropna().to_dict() == {
        **{"trace": 0, "trace_id": "t-q0", "question": "q0", "answer": "12", "correct": True},
        **{"cut_off": False, "loops": False, "side": "a", "note": "=HYPERLINK(1)", "field_steps": 7},
        **{"mixed": "1", "@at": "-5", "steps": 4, "thinking_steps": 3, "tokens": 13, "thinking_tokens": 10},
        **{"first_answer_step": 2, "move_set up": 0.25, "move_work": 0.5, "move_check": 0.25},
        **{"mark_doubt": 0.25, "unfamiliar_steps": 0},
    }
    assert frame["first_answer_step"].isna().tolist() == [False, True, True]
    assert frame["move_work"].isna().tolist() == [False, False, True]
    assert ssae.table(store, where="side=a", thinking_only=True)["move_work"].tolist() == [1 / 3]


@pytest.mark.parametrize(("thinking_only", "steps"), [(False, 6), (True, 5)])
def test_all_commands_count_the_same_steps(store, thinking_only, steps):
    compared = ssae.compare(store, by="side", thinking_only=thinking_only)
    found = ssae.find(store, move=stores.MOVES, thinking_only=thinking_only)
    assert compared.a.steps + compared.b.steps == found.searched == len(found) == steps
    assert ssae.table(store, thinking_only=thinking_only)["steps"].sum() == steps
    assert ssae.stats(store).traces[0].steps == 6


def test_a_spreadsheet_gets_no_formula_and_parquet_the_text_unchanged(store, tmp_path):
    frame = ssae.table(store, out=tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        first, second, _ = csv.DictReader(file)
    assert (first["note"], first["'@at"], first["first_answer_step"]) == ("'=HYPERLINK(1)", "-5", "2")
    assert (second["question"], second["note"]) == ("'-q1", 'jabłek, "x"\n+1')
    assert second["mixed"] == '{"k": [1]}'
    ssae.table(store, out=tmp_path / "table.parquet")
    assert pd.read_parquet(tmp_path / "table.parquet")["note"].equals(frame["note"])


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
def test_only_a_table_is_replaced(store, cli, tmp_path, name):
    assert [cli("table", store, "-o", tmp_path / name)[0] for _ in range(2)] == [0, 0]
    (tmp_path / name).write_text("question,answer\n")
    assert "holds something other" in cli("table", store, "-o", tmp_path / name)[2]
    assert (tmp_path / name).read_text() == "question,answer\n"
    assert "must end in" in cli("table", store, "-o", tmp_path / "table.xls")[2]


def test_without_a_file_it_is_printed(store, cli, capsys):
    assert cli("table", store)[1].startswith("trace,trace_id,question,")
    main(["table", str(store), "--json"])
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [(row["first_answer_step"], row["correct"]) for row in rows] == [
        (2, True),
        (None, None),
        (None, None),
    ]


def test_the_size_of_a_batch_changes_nothing(store, monkeypatch):
    def results():
        return ssae.table(store).to_csv(), ssae.stats(store, where="side=b"), ssae.compare(store, by="side")

    whole, tables = results(), ssae.CodeStore.tables

    def by_trace(self, *args):
        for table in tables(self, *args):
            yield from (table[start:stop] for start, stop in [(0, 5), (5, 7), (7, 8)])

    monkeypatch.setattr(ssae.CodeStore, "tables", by_trace)
    monkeypatch.setattr(events, "_BATCH_STEPS", 1)
    assert results() == whole
