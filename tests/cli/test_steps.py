import json
import subprocess
import sys

import pytest

from ssae.cli.main import main

ROW = {"problem": "[bold]Q?\x1b[2J", "steps": ["One.", "It is 3."], "label": 1, "gold": "2", "model": "m"}


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "data.jsonl"
    path.write_text(json.dumps(ROW) + "\n")
    return path


def test_json_is_a_line_per_trace_and_nothing_else(data, capsys):
    assert main(["steps", str(data), "--json"]) == 0
    out, err = capsys.readouterr()
    verdict = {"answer": "3", "gold": "2", "correct": False}
    assert json.loads(out) == {"id": "0", "question": ROW["problem"], "steps": ROW["steps"], **verdict}
    assert "steps from 'steps'" in err


def test_full_json_adds_labels_offsets_and_metadata(data, capsys):
    main(["steps", str(data), "--json", "--full"])
    line = json.loads(capsys.readouterr().out)
    assert (line["labels"], line["offsets"], line["metadata"]) == (
        [True, False],
        [[0, 4], [5, 13]],
        {"model": "m"},
    )


def test_the_readable_view_shows_text_as_text_with_a_summary(data, capsys):
    assert main(["steps", str(data)]) == 0
    out = capsys.readouterr().out
    assert "[bold]Q?\\x1b[2J" in out and "1  x It is 3." in out
    assert "labels from 'label'" in out and "1 wrong" in out


def test_a_bad_row_is_one_message_or_a_count(data, capsys):
    data.write_text(data.read_text() + "{oops\n")
    assert main(["steps", str(data)]) == 2
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and "data.jsonl, line 2" in err
    assert main(["steps", str(data), "--skip-bad-rows"]) == 0
    assert "Skipped rows  1" in capsys.readouterr().out


def test_no_heavy_library_is_imported(data):
    script = (
        "import sys; from ssae.cli.main import main; main(['--help']); main(['steps', sys.argv[1]]);"
        "heavy = {'torch', 'transformers', 'sympy', 'pyarrow', 'datasets'} & set(sys.modules);"
        "sys.exit(', '.join(heavy) or 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, str(data)], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr


def test_traces_that_were_cut_off_are_counted_apart_from_wrong_ones(data, capsys):
    cut = ROW | {"problem": "P?", "finish_reason": "length"}
    data.write_text(data.read_text() + json.dumps(cut) + "\n")
    assert main(["steps", str(data)]) == 0
    out = capsys.readouterr().out
    assert "Correct       0 of 1 " in out and "Cut off       1 " in out
    assert main(["steps", str(data), "--show=-1"]) == 2


def test_a_file_with_no_steps_is_an_error_unless_questions_alone_are_asked_for(data, cli):
    data.write_text('{"question": "What is 2 + 2?"}\n', encoding="utf-8")
    status, _, err = cli("steps", data)
    assert status != 0 and "No trace has any steps" in err
    assert cli("steps", data, "--solution-field", "none")[0] == 0


def test_a_run_is_shown_with_its_calls_and_its_context(data, cli):
    data.write_text(json.dumps({"question": "Q?", "response": "<search>a</search><result>b</result>Seen."}))
    assert "0 >  search(a)\n          [tool] b\n     1    Seen." in cli("steps", data)[1]
    line = cli("steps", data, "--json", "--full")[1]
    assert (line["turns"], line["kinds"]) == ([0, 1], ["call", "text"])
    assert line["context"] == [[], [{"role": "tool", "text": "b"}]]
