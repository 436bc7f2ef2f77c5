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
