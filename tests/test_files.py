import errno
import fcntl
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import polars as pl
import pytest

import ssae
from ssae import SSAEError
from ssae.files import atomic, changes, drafts, exclusive, require_free
from ssae.traces.planted import write_planted

RUN = Path(__file__).with_name("samples") / "f09910a/run"
OUTPUTS = {
    "report.html": lambda path: ssae.report(RUN, path, reconstructions=0),
    "planted.jsonl": lambda path: write_planted(path, 2),
}
OUTPUTS |= dict.fromkeys(("plot.svg", "plot.pdf", "plot.png"), lambda path: ssae.stats(RUN, plot=path))


def test_a_process_with_another_temporary_directory_meets_the_lock(tmp_path):
    (tmp_path / "tmp").mkdir()
    program = (
        f"import pathlib, ssae.files as f\nwith f.exclusive(pathlib.Path({str(tmp_path / 'run')!r})): pass"
    )
    with exclusive(tmp_path / "run"):
        env = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
        other = subprocess.run(
            [sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True, text=True
        )
    assert "Another process is writing" in other.stderr


def test_parquet_readers_pass_over_the_lock_and_it_leaves_nothing_behind(tmp_path):
    with exclusive(tmp_path / "empty"), exclusive(folder := tmp_path / "codes"):
        pd.DataFrame({"a": [1]}).to_parquet(folder / "part-00000.parquet")
        assert pd.read_parquet(folder).shape == pl.read_parquet(folder).shape == (1, 1)
    assert [path.name for path in tmp_path.rglob("*")] == ["codes", "part-00000.parquet"]


def test_a_read_only_folder_is_used_without_a_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Permissions do not bind root.
    with exclusive(tmp_path):
        assert not list(tmp_path.iterdir())


def test_a_file_system_without_locks_gets_a_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    with exclusive(tmp_path):
        assert "cannot be locked" in caplog.text


def test_writers_of_different_shares_leave_each_other_alone(tmp_path):
    with exclusive(tmp_path, "-a"), atomic(tmp_path / "part-a.parquet") as draft:
        draft.write_text("under way")
        with exclusive(tmp_path, "-b"):
            assert draft.exists()
        with pytest.raises(SSAEError, match="Another process"), exclusive(tmp_path, "-a"):
            pass
    draft.write_text("left by a kill")
    with exclusive(tmp_path, "-a"):
        assert not drafts(tmp_path)


def test_a_folder_whose_files_do_not_reach_the_disk_does_not_appear(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(OSError, match=r"No space.*probe'"), atomic(tmp_path / "probe") as draft:
        draft.mkdir()
        (draft / "checker.json").write_text("{}")
    assert not list(tmp_path.iterdir())


def test_only_a_recorded_input_with_another_value_makes_a_result_stale():
    assert changes({"seed": 0, "layers": [1, 2]}, {"seed": 0, "layers": (1, 2), "new": 1}) == ""
    assert changes({"seed": 0}, {"seed": 1}) == "seed was 0, is 1"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.draws) if "plot" in name else name for name in OUTPUTS]
)
def test_an_output_replaces_only_what_ssae_wrote(name, tmp_path, caplog):
    caplog.set_level("INFO", "ssae")
    write, path = OUTPUTS[name], tmp_path / "new" / name
    write(path)
    assert f"{path.parent} did not exist" in caplog.text
    first_file = path.stat().st_ino
    write(path)
    assert path.stat().st_ino != first_file

    path.write_text("A year of work.")
    with pytest.raises(SSAEError, match="holds something other"):
        write(path)
    assert path.read_text() == "A year of work."


def test_a_plot_that_cannot_be_written_is_named_before_the_data_is_read(tmp_path):
    (tmp_path / "notes").touch()
    with pytest.raises(SSAEError, match="notes is a file"):
        ssae.stats("no-such-data", plot=tmp_path / "notes/plots/moves.svg")


def test_a_full_disk_is_named_before_the_work_and_finished_work_needs_no_room(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(SSAEError, match=r"votes does not exist.*No space left"):
        require_free(tmp_path / "votes", "voting.json", "votes")
    (tmp_path / "voting.json").touch()
    require_free(tmp_path, "voting.json", "votes")
