"""A model's parts travel with it."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import huggingface_hub
import pytest
import torch
from huggingface_hub.utils import filter_repo_objects

import ssae
from ssae import SSAE, SSAEError, bundled
from ssae.sae.redaction import copy_redacted

SAMPLE = Path(__file__).parents[1] / "samples/dad9b7b"
OPEN = {"backbone": SAMPLE / "backbone", "device": "cpu", "dtype": "float32"}


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def model(tmp_path):
    """A run's model, beside a card, votes, and a part of a kind that ssae does not know."""
    run = shutil.copytree(SAMPLE / "frozen", tmp_path / "run")
    shutil.copytree(SAMPLE / "voting", run / "voting")
    (run / "model/README.md").write_text("# Our model\n")
    model = SSAE.from_pretrained(run, **OPEN)
    (run / "new/codes-1").mkdir(parents=True)
    (run / "new/codes-1/private.txt").touch()
    (run / "new/new.json").write_text(json.dumps({"format": "ssae-new", "model": model.identity()}))
    return model


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder that stands for the repository lab/model."""
    remote, api = tmp_path / "hub", create_autospec(huggingface_hub.HfApi)
    api.return_value.create_repo.return_value = SimpleNamespace(repo_id="lab/model")
    api.return_value.file_exists.return_value = False
    api.return_value.upload_folder.side_effect = lambda **sent: shutil.copytree(sent["folder_path"], remote)

    def download(repo_id, revision, **patterns):
        assert repo_id == "lab/model"
        for name in filter_repo_objects(files(remote), **patterns):
            (tmp_path / "snapshot" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(remote / name, tmp_path / "snapshot" / name)
        return str(tmp_path / "snapshot")

    monkeypatch.setattr("ssae.sae.hub.HfApi", api)
    monkeypatch.setattr("ssae.sae.folders.snapshot_download", download)
    return SimpleNamespace(folder=remote, api=api.return_value, snapshot=tmp_path / "snapshot")


def test_a_copy_has_the_parts_and_none_of_the_runs_data(model, tmp_path):
    model.save_pretrained(tmp_path / "copy")
    model.save_pretrained(tmp_path / "copy")
    assert files(tmp_path / "copy") == {
        *("config.json", "model.safetensors", "README.md", "metrics.jsonl", "new/new.json"),
        *("probe/checker.json", "probe/probing.json"),
        *("explanation/explanation.json", "explanation/explaining.json"),
    }
    assert len(list(ssae.check(SAMPLE / "data.jsonl", tmp_path / "copy", **OPEN))) == 3


def test_parts_of_other_weights_are_left_behind(model, tmp_path, caplog):
    with torch.no_grad():
        model.encoder.bias += 1
    model.save_pretrained(tmp_path / "copy")
    assert not (tmp_path / "copy/probe").exists()
    assert "probe was made for other weights" in caplog.text


def test_a_part_that_a_copy_replaces_is_set_aside(model, tmp_path):
    model.save_pretrained(tmp_path / "copy")
    (tmp_path / "copy/README.md").write_text("Edited.")
    model.save_pretrained(tmp_path / "copy")
    assert (tmp_path / "copy/replaced/README-1.md").read_text() == "Edited."


STORED_RUN = Path(__file__).parents[1] / "samples/f09910a/run"


@pytest.fixture
def with_every_part(tmp_path):
    """A model whose records name a private folder, and a value of one of the data's fields."""
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    private = {
        "explanation/explanation.json": ('"labeller": null', '"labeller": "/home/ada/secret/llm"'),
        "probe/checker.json": ("the data's own labels", r"model-labelled by C:\\secret\\llm"),
        "probe/probing.json": ('"llm": null', '"llm": "/home/ada/secret/llm"'),
        "moves/head.json": ('"hold_out": []', '"hold_out": ["customer=secret"]'),
    }
    for name, (old, new) in private.items():
        assert old in (run / name).read_text()
        (run / name).write_text((run / name).read_text().replace(old, new))
    return SSAE.from_pretrained(
        run, **OPEN | {"backbone": shutil.copytree(OPEN["backbone"], tmp_path / "secret/lm")}
    )


def private_words(folder):
    """Those in the folder's files, of the names and things in the questions, and of the private folder."""
    questions = " ".join(trace.question for trace in ssae.read_traces(STORED_RUN.with_name("labelled.jsonl")))
    words = {
        "secret",
        *re.findall(r"\d ([a-z]{5,}s)\b", questions),
        *re.findall(r"([A-Z][a-z]{3,}) has", questions),
    }
    text = b" ".join((folder / name).read_bytes() for name in files(folder)).decode("latin-1")
    return words.intersection(re.findall(r"\w+", text)) - {"minutes"}


def test_an_upload_is_private_and_holds_no_text_and_no_path(with_every_part, hub):
    with_every_part.push_to_hub("lab/model")
    assert hub.api.create_repo.call_args.kwargs["private"] is True
    assert not private_words(hub.folder)
    assert json.loads((hub.folder / "probe/checker.json").read_text())["familiarity"]["known"] == []
    for feature in ssae.Explanation.load("lab/model"):
        assert not (feature.examples or feature.patterns or feature.word)


def test_an_upload_without_text_still_works(with_every_part, hub, tmp_path):
    with_every_part.push_to_hub("lab/model")
    uploaded, data = SSAE.from_pretrained("lab/model", **OPEN), STORED_RUN.with_name("labelled.jsonl")
    scores = [[each.step_scores for each in ssae.check(data, model)] for model in (uploaded, with_every_part)]
    assert scores[0] == scores[1]
    assert uploaded.move_head is not None
    ssae.run(data, tmp_path / "theirs", model=uploaded, limit=4)
    assert any(feature.examples for feature in ssae.Explanation.load(tmp_path / "theirs"))


def test_text_is_uploaded_if_it_is_asked_for(with_every_part, hub):
    with_every_part.push_to_hub("lab/model", include_text=True)
    assert len(private_words(hub.folder)) > 3


def test_the_names_of_behaviours_lose_their_quotations(tmp_path):
    copy_redacted(bundled.THINKING_MODEL, tmp_path)
    before, after = (
        ssae.Explanation.load(folder).behaviours for folder in (bundled.THINKING_MODEL, tmp_path)
    )
    assert any("“" in feature.label for feature in before)
    quoted = re.findall(r"\\u201c(.*?)\\u201d", (tmp_path / "explanation/explanation.json").read_text())
    assert set(quoted) <= set(json.loads((tmp_path / "moves/head.json").read_text())["marks"])
    assert len({feature.label for feature in after}) == len(before)


def test_nothing_goes_to_a_public_repository_unless_that_is_asked_for(model, hub):
    hub.api.repo_info.return_value.private = False
    with pytest.raises(SSAEError, match="is public"):
        model.push_to_hub("lab/model")
    assert not hub.folder.exists()
    model.push_to_hub("lab/model", private=False)
    assert "new/new.json" not in files(hub.folder)


def test_a_pushed_model_and_its_parts_load_by_its_hub_id(model, hub):
    model.push_to_hub("lab/model", private=True)
    assert hub.api.create_repo.call_args.kwargs["private"]
    card = huggingface_hub.ModelCard.load(hub.folder / "README.md")
    assert (card.data.library_name, card.text.strip().splitlines()[0]) == ("ssae", "# Our model")
    assert ssae.Explanation.load("lab/model").model == model.identity()
    assert ssae.Probing.load("lab/model").model == model.identity()
    assert SSAE.from_pretrained("lab/model", **OPEN).identity() == model.identity()


def test_a_language_models_id_is_refused_before_its_weights_are_fetched(hub):
    shutil.copytree(SAMPLE / "backbone", hub.folder)
    with pytest.raises(SSAEError, match="not in the ssae-model format"):
        SSAE.from_pretrained("lab/model")
    assert files(hub.snapshot) == {"config.json"}


def test_results_open_by_any_name_of_their_model():
    assert ssae.Explanation.load("math-small").model == ssae.Probing.load("math-small").model
    assert ssae.Explanation.load(SAMPLE / "frozen/model") == ssae.Explanation.load(SAMPLE / "frozen")
