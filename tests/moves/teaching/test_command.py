from dataclasses import replace

import pandas as pd
import pytest

from ssae.cli import teach_keys
from ssae.store.marks import MarkRecord


def press(monkeypatch, *keys):
    pending = iter(keys)

    def getchar():
        if isinstance(key := next(pending), str):
            return key
        raise key

    monkeypatch.setattr("click.getchar", getchar)


def test_keys_answer_skip_and_undo_and_ctrl_c_loses_nothing(mark, path, monkeypatch):
    press(monkeypatch, *"uYx", "\x1b[A", *"nsmyu", KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        teach_keys.ask_in_terminal(mark, "checks", "Is it a check?", None)
    assert [label.label for label in MarkRecord.read(path).labels[3:]] == [True, False, None]


def test_a_step_cannot_drive_the_terminal(mark, monkeypatch, capsys):
    ask = replace(mark.next_step(), text="[bold]x\x1b[2J", before=("[/nothing]\x07",))
    monkeypatch.setattr(mark, "next_step", lambda: ask)
    press(monkeypatch, EOFError)
    teach_keys.ask_in_terminal(mark, "checks", "Is it a check?", None)
    shown = capsys.readouterr().out
    assert r"[bold]x\x1b[2J" in shown
    assert r"[/nothing]\x07" in shown


def test_the_command_teaches_by_sheet_audits_and_hands_the_mark_to_find(
    cli, store, truth, tmp_path, monkeypatch
):
    def filled(name):
        sheet = pd.read_csv(name, dtype={"trace_id": str}).drop(columns="label")
        sheet.merge(truth[["trace_id", "step", "label"]]).to_csv(name)
        return name

    monkeypatch.chdir(tmp_path)
    assert cli("teach", store, "checks", "--pattern", "check", "--sheet", "a.csv", "--count", 20)[0] == 0
    _, shown, _ = cli(
        "teach", store, "checks", "--labels", filled("a.csv"), "--audit", "--json", "--count", 50
    )
    assert shown["yes"] + shown["no"] == 20
    assert (shown["audit"]["size"], shown["audit"]["precision"]) == (50, None)
    cli("teach", store, "checks", "--audit", "--sheet", "b.csv")
    _, shown, _ = cli("teach", store, "checks", "--labels", filled("b.csv"))
    assert "50 of 50 steps labelled" in shown
    assert "rests on" in shown
    _, found, _ = cli("find", store, "--marks", "checks.mark.json", "--mark", "checks", "--top", 1, "--json")
    assert found["text"] in set(truth[truth.label].text)
