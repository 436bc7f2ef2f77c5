"""Each version of each format has a sample, and the samples since the second release open whole."""

import json
import re
import shutil
from dataclasses import asdict

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import ssae
from guards.behaviour import ON_CPU, holds, stored_record
from guards.stand_ins import SAMPLES
from ssae import bundled, records
from ssae.checking.checker.checker import Checker
from ssae.sae.move_record import HeadRecord
from ssae.store.marks import MarkRecord
from ssae.training.evaluation import read_evaluation

FORMATS = {each.name: each for each in vars(records).values() if isinstance(each, records.RecordFormat)}
AT_FIRST = (
    "model training trainer-state codes evaluation explanation explaining probing checker run samples voting"
)
RELEASED = {"dad9b7b": dict.fromkeys(AT_FIRST.split(), 1)}
RELEASED["f09910a"] = RELEASED["dad9b7b"] | {"move-head": 1, "directions": 1, "sweep": 1, "voting": 3}
RELEASED["f09910a"] |= dict.fromkeys(["model", "codes", "explanation", "probing", "checker"], 2)
FROM_MAKE = sorted(path.parent.name for path in SAMPLES.glob("*/expected.json"))
TRAINING = {
    "step_tokens": 16,
    "width": 4,
    "epochs": 3,
    "min_updates": 0,
    "validation_share": 0,
    "expansion": 4,
}
TRAINING |= {"behaviours": 4, "numbers": 1, "backbone": "backbone", "cache": False} | ON_CPU
RECORDS = {
    "run/explanation/explanation.json": ssae.Explanation.read,
    "run/probe/probing.json": ssae.Probing.read,
    "run/probe/checker.json": Checker.read,
    "run/moves/head.json": HeadRecord.read,
    "think-small-head/head.json": HeadRecord.read,
    "run/evaluation.json": lambda path: read_evaluation(path)[0],
    "discovery.json": ssae.Discovery.read,
    "checks.mark.json": MarkRecord.read,
    "voting/voting.json": ssae.Voting.read,
    "settled/settling.json": ssae.Settling.read,
    "sweep/sweep.json": ssae.Sweep.read,
}


def files_in(folder):
    return filter(lambda path: path.is_file() and path.suffix not in (".py", ".pyc"), folder.rglob("*"))


def versions_in(folder):
    stamp = re.compile(rb'"format": ?"(ssae-[a-z-]+)",\s*"format_version": ?(\d+)')
    stamps = (found for file in files_in(folder) for found in stamp.findall(file.read_bytes()))
    return {(name.decode(), int(version)) for name, version in stamps}


@pytest.mark.parametrize("release", RELEASED)
def test_each_release_has_a_sample_of_all_that_it_wrote(release):
    assert versions_in(SAMPLES / release) == {(f"ssae-{name}", at) for name, at in RELEASED[release].items()}


def test_the_current_version_of_each_format_has_a_sample():
    missing = {(each.name, each.version) for each in FORMATS.values()} - versions_in(SAMPLES)
    assert not missing, "Write tests/samples/unreleased again, with tests/samples/make.py."


@pytest.mark.parametrize("name", FORMATS)
def test_a_newer_version_is_refused(name):
    newer = json.dumps({"format": name, "format_version": FORMATS[name].version + 1}).encode()
    with pytest.raises(ssae.SSAEError, match="Upgrade ssae"):
        FORMATS[name].loads(newer, SAMPLES)


def test_an_old_record_that_cannot_be_upgraded_is_called_damaged():
    with pytest.raises(ssae.SSAEError, match="damaged"):
        records.CHECKER_FORMAT.loads(b'{"format": "ssae-checker", "format_version": 1}', SAMPLES)


@pytest.fixture(params=FROM_MAKE)
def stored(request, tmp_path, monkeypatch):
    """Works in a copy of a release's samples, beside what they were made from."""
    folder = shutil.copytree(SAMPLES / request.param, tmp_path / "stored")
    shutil.copytree(SAMPLES / "dad9b7b/backbone", folder / "backbone")
    shutil.copy(SAMPLES / "dad9b7b/data.jsonl", folder)
    monkeypatch.chdir(folder)
    return folder


def expected(folder, name):
    return json.loads((folder / "expected.json").read_bytes())[name]


def test_no_sample_names_a_folder_of_the_machine_that_wrote_it(stored):
    assert not [
        file for file in files_in(stored) if re.search(rb'"(/|[A-Z]:\\\\)\w+[/\\]', file.read_bytes())
    ]


@pytest.mark.parametrize("name", ["run", "behaviours", "bag"])
def test_a_model_keeps_its_identity_and_its_codes(stored, name):
    model = ssae.SSAE.from_pretrained(name, **ON_CPU)
    assert model.identity() == expected(stored, name)["identity"]
    codes = model.encode(ssae.read_traces("data.jsonl")[1]).codes
    assert codes.any()
    np.testing.assert_allclose(codes, expected(stored, name)["codes"], atol=2e-3)


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_opens_whole(stored, name):
    if not (stored / name).exists():
        pytest.skip("That release did not have this format.")
    opened, record = (
        json.loads(json.dumps(asdict(RECORDS[name](stored / name)))),
        stored_record(stored / name),
    )
    record.pop("inputs", None)  # An evaluation's is returned beside it.
    if name.endswith("explanation.json"):
        for feature in record["features"]:
            assert feature.pop("role", False) is False  # Its `group` says that now.
    assert holds(opened, record)


@pytest.mark.parametrize("name", ["run/codes", "codes-only", "think-small-codes"])
def test_a_store_opens_whole(stored, name):
    table = pq.read_table(stored / name).drop_columns("traces")
    store = ssae.CodeStore(name)
    assert holds(store.table().to_pylist(), table.to_pylist())
    assert [step.text for _, trace in store.traces() for step in trace.steps] == table["text"].to_pylist()


def test_a_checker_and_a_head_give_what_they_gave(stored):
    scores = [found.step_scores for found in ssae.check("data.jsonl", "run", **ON_CPU)]
    np.testing.assert_allclose(
        np.concatenate(scores), np.concatenate(expected(stored, "step_scores")), atol=1e-3
    )
    again = ssae.annotate("data.jsonl", "run", "again", **ON_CPU)
    assert len(again) == 3
    new, old = (pq.read_table(name)["move_probabilities"].to_pylist() for name in ("again", "codes-only"))
    assert new == [pytest.approx(step, abs=2e-3) for step in old]


def test_directions_and_the_samples_of_a_sweep_open_whole(stored):
    found, record = ssae.Directions.load("directions"), stored_record(stored / "directions/directions.json")
    assert holds(found.fitting, record["fitting"])
    assert holds(vars(found.moves["implement"]), record["moves"]["implement"])
    assert found.moves["implement"].up.any()
    for arm in ssae.Sweep.load("sweep"):
        rows = [json.loads(line) for line in (stored / "sweep" / arm.file).read_bytes().splitlines()]
        read = ssae.read_traces(stored / "sweep" / arm.file)
        assert [trace.question for trace in read] == [row["question"] for row in rows]


def test_a_stopped_training_resumes_to_the_model_of_an_unbroken_one(stored, caplog):
    caplog.set_level("INFO", "ssae")
    model = ssae.train("labelled.jsonl", "stopped", **TRAINING)
    assert "Resuming after update 1" in caplog.text
    unbroken = ssae.SSAE.from_pretrained("run", **ON_CPU)
    torch.testing.assert_close(model.weights(), unbroken.weights(), atol=2e-4, rtol=0)


def test_a_store_of_the_first_think_small_has_its_own_moves_and_names(monkeypatch):
    monkeypatch.setattr(ssae.SSAE, "from_pretrained", None)
    folder = SAMPLES / "f09910a/think-small-codes"
    steps = ssae.annotate(folder).to_pandas()
    assert steps["move"].tolist() == pq.read_table(folder)["move"].to_pylist()
    released = ssae.Explanation.load(bundled.EARLIER / ssae.CodeStore(folder).info.model)
    named = {name for name in steps["behaviour"] if not name.startswith("feature ")}
    assert "checking" not in steps and named and named <= {feature.label for feature in released}


def test_think_small_keeps_the_features_of_its_first_release():
    """Features may be added after them, which changes a code's norm, so the old ones are scaled alike."""
    store = ssae.CodeStore(SAMPLES / "f09910a/think-small-codes")
    model, old = ssae.SSAE.from_pretrained("think-small", **ON_CPU), store.matrix().toarray()
    codes = torch.cat([encoded.codes for encoded in model.encode([trace for _, trace in store.traces()])])
    np.testing.assert_allclose(torch.nn.functional.normalize(codes[:, : old.shape[1]]), old, atol=2e-3)
