from dataclasses import replace

import pandas as pd
import pytest

import ssae
from ssae.moves.teaching.sheets import write_sheet

SAVED_AS = {
    "comma.csv": lambda sheet, path: sheet.to_csv(path, index=False),
    "european.csv": lambda sheet, path: sheet.to_csv(path, sep=";", encoding="cp1252", index=False),
    "unicode.txt": lambda sheet, path: sheet.to_csv(path, sep="\t", encoding="utf-16", index=False),
    "workbook.xlsx": lambda sheet, path: sheet.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_sheet_comes_back_sorted_and_with_its_ids_turned_into_numbers(mark, tmp_path, name):
    asked = mark.to_label(4)
    mark.write_sheet(tmp_path / "out.csv", 4)
    sheet = pd.read_csv(tmp_path / "out.csv").assign(label=["Y", "no", None, "TRUE"], note="naïve; so, yes")
    assert sheet.trace_id.dtype == int
    SAVED_AS[name](sheet[::-1], tmp_path / name)
    mark.add_labels(tmp_path / name)
    labels = asked[["trace_id", "step"]].merge(mark.to_pandas())
    assert list(labels.label) == [True, False, True]
    assert list(labels.text) == list(asked.text[[0, 1, 3]])


def test_a_step_is_no_formula_in_a_sheet(mark, tmp_path):
    write_sheet(tmp_path / "out.csv", [replace(mark.next_step(), text="=1+1")], mark.traces, "teach")
    assert list(pd.read_csv(tmp_path / "out.csv").text) == ["'=1+1"]


def test_a_sheet_is_never_written_over(mark, tmp_path):
    mark.write_sheet(tmp_path / "out.csv")
    with pytest.raises(ssae.SSAEError, match="may hold answers"):
        mark.write_sheet(tmp_path / "out.csv")


def test_the_sheet_of_an_audit_is_never_learned_from(mark, tmp_path):
    before = mark.record
    mark.audit(10).write_sheet(tmp_path / "out.csv")
    mark.add_labels(pd.read_csv(tmp_path / "out.csv").assign(label="n"))
    assert mark.audit().counts == (0, 10, 0)
    assert replace(mark.record, draws=()) == before
