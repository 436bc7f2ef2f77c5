import json

import pytest

from ssae.files import file_digest
from ssae.runs import noted_inputs, read_metrics

LINE = {"split": "validation", "update": 1, "nll": 2.0, "l0": 3.0, "l1": 4.0}


@pytest.mark.parametrize(
    "damage",
    [b'{"split": "tr', b"\xff\x00", b"[]", b'{"split": "train"}', json.dumps(LINE | {"nll": "x"}).encode()],
)
def test_a_damaged_line_of_the_metrics_is_named_and_the_others_are_read(tmp_path, caplog, damage):
    whole = json.dumps(LINE).encode()
    (tmp_path / "metrics.jsonl").write_bytes(b"\n".join([whole, damage, whole, b'{"under way']))
    assert read_metrics(tmp_path) == [LINE, LINE]
    assert "metrics.jsonl is damaged, first at line 2. Lines left out: 1." in caplog.text


def test_what_an_earlier_release_noted_holds_only_for_the_record_that_it_wrote(tmp_path):
    record = tmp_path / "probe/probing.json"
    record.parent.mkdir()
    record.write_text("the run's")
    notes = {"probe": ["inputs", file_digest(record)]}
    assert (noted_inputs(notes, record), noted_inputs({}, record)) == ("inputs", None)
    record.write_text("the user's")
    assert noted_inputs(notes, record) is None
