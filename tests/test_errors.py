import ast
import re
from pathlib import Path

import pytest

import ssae
from ssae.errors import flag, naming_flags

SOURCE = Path(ssae.__file__).parent


@pytest.fixture(autouse=True)
def as_outside_the_tests():
    with naming_flags(False):
        yield


@pytest.mark.parametrize(
    ("setting", "in_python", "in_a_command"),
    [
        (("move_field",), "move_field=", "--move-field"),
        (("split_by", "line"), "split_by='line'", "--split-by line"),
        (("tau", 0), "tau=0", "--tau 0"),
        (("skip_bad_rows", True), "skip_bad_rows=True", "--skip-bad-rows"),
        (("cache", False), "cache=False", "--no-cache"),
        (("out", Path("runs")), "out='runs'", "-o runs"),
    ],
)
def test_a_setting_is_spelled_as_the_user_types_it(setting, in_python, in_a_command):
    with naming_flags():
        assert flag(*setting) == in_a_command
    assert flag(*setting) == in_python


def test_one_fault_names_the_flag_in_a_command_and_the_keyword_in_a_call(cli, data):
    assert "error: --cache-gb is -1.0." in cli("stats", data, "--cache-gb", -1)[2]
    with pytest.raises(ssae.SSAEError, match=r"^cache_gb= is -1\."):
        ssae.stats(data, cache_gb=-1)


def test_a_note_names_the_keyword(caplog):
    ssae.read_traces([{"question": "Why?", "response": "So."}], text_encoding="gbk")
    assert "on which text_encoding= has no effect" in caplog.text


def test_a_flag_in_the_users_own_text_stays_as_it_is():
    with pytest.raises(ssae.SSAEError, match=r"no field '--limit'.*--id-field.*with question_field="):
        ssae.read_traces([{"--id-field": "Why?", "response": "So."}], question_field="--limit")


def literal_flags(path):
    """The flags in a module's strings, but for docstrings and whole commands between backticks."""
    source = path.read_text("utf-8")
    if not re.search(r"[ (\"]--?[a-z]", source):
        return []
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    inner = {part for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
    texts = [
        "".join(
            part.value if isinstance(part, ast.Constant) else "X" for part in getattr(node, "values", [node])
        )
        for node in ast.walk(tree)
        if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
        if node not in docstrings and node not in inner
    ]
    prose = " ".join(re.sub(r"`.*?`|(?:pip|python) .*", "", text) for text in texts)
    return re.findall(r"(?<![^ (])(?:--[a-z][\w-]*|-[om]\b)", prose)


def test_no_message_outside_the_command_line_spells_a_flag_itself():
    others = [path for path in SOURCE.rglob("*.py") if path.parent.name != "cli"]
    found = {path.name: literal_flags(path) for path in others if path.stem not in ("errors", "planted")}
    assert {name: flags for name, flags in found.items() if flags} == {}
