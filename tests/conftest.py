import json
import os
import threading
from contextlib import nullcontext
from unittest.mock import patch

import pytest

# Tiny models are quicker on one thread, and the processes that tests start should add up floats as we do.
os.environ["OMP_NUM_THREADS"] = "1"
# Containers often set this and users do not. It would hide a missing flush.
os.environ.pop("PYTHONUNBUFFERED", None)


def pytest_collection_modifyitems(items):
    """The slowest go first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_parallel.py", "test_default_backbone.py"))


def pytest_configure(config):
    config.addinivalue_line("markers", "draws: figures are really drawn in this test")


def _save_without_drawing(figure, file, **options):
    file.write(f"<svg>{options}</svg>".encode())  # The options hold the mark by which ssae knows its files.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Most commands leave a figure beside their results, which is slow to draw.

    So figures are built in every test, but drawn only in those that are marked `draws` and in two folders.
    """
    draws = any(keyword in item.keywords for keyword in ("draws", "analysis", "explorer"))
    with nullcontext() if draws else patch("matplotlib.figure.Figure.savefig", _save_without_drawing):
        return (yield)


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SSAE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True, scope="session")
def messages_name_flags():
    """One spelling of a message serves the tests of a call and of its command. test_errors.py has both."""
    from ssae.errors import naming_flags

    with naming_flags():
        yield


@pytest.fixture
def backbone_reads(monkeypatch):
    """For each window that a model's backbone reads, whether it stopped at the encoder's layer."""
    from ssae.sae.network import Network

    reads, read_states = [], Network.read_states

    def counting(model, windows, logprobs=True, pooled=False, codes_only=False):
        reads.extend([codes_only] * len(windows))
        return read_states(model, windows, logprobs, pooled, codes_only)

    monkeypatch.setattr(Network, "read_states", counting)
    return reads


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A file of the planted traces in `tiny.TRACES`."""
    from ssae.traces.planted import write_planted

    path = tmp_path_factory.mktemp("data") / "planted.jsonl"
    write_planted(path, 40)
    return str(path)


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory):
    """The folder of a `frozen` model trained on `data`."""
    import ssae
    import tiny

    folder = tmp_path_factory.mktemp("trained")
    ssae.train(data, folder, backbone=tiny.backbone(), cache=False, **tiny.TRAINING | {"epochs": 12})
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns its status, its JSON or text, and its standard error."""
    from ssae.cli.main import main

    def run(*args):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in args and status == 0 else out, err

    return run


@pytest.fixture
def server(monkeypatch):
    """An OpenAI-compatible server on the loopback interface."""
    from mock_server import Mock

    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with Mock() as mock:
        threading.Thread(target=mock.serve_forever, args=[0.005], daemon=True).start()
        yield mock
        mock.over.set()
        mock.shutdown()


@pytest.fixture(scope="session")
def probed(trained, tmp_path_factory):
    """A copy of `trained`, with a checker that has learned from `tiny.sums(60)`."""
    import shutil

    import ssae
    import tiny

    folder = shutil.copytree(trained, tmp_path_factory.mktemp("probed") / "model")
    settings = {"targets": ["correctness"], "inputs": ["naive", "code"], "probes": ["linear"], "cache": False}
    ssae.probe(tiny.sums(60), folder, **settings)
    return folder


@pytest.fixture(scope="session")
def with_head(trained, tmp_path_factory):
    """A copy of `trained`, with a head for the usual moves and marks whose weights are random."""
    import shutil

    import tiny

    folder = shutil.copytree(trained, tmp_path_factory.mktemp("with_head") / "model")
    tiny.add_head(folder)
    return folder


@pytest.fixture(scope="session")
def thinker(data, tmp_path_factory):
    """The folder of a model that has behaviour features alone, and a head with random weights."""
    import ssae
    import tiny

    folder = tmp_path_factory.mktemp("thinker")
    ssae.train(data, folder, backbone=tiny.backbone(), behaviours_only=True, behaviours=8, cache=False)
    tiny.add_head(folder)
    return folder


@pytest.fixture(scope="session")
def lexical():
    """Features 0, 1 and 2 are set off by "the", "to" and "is", feature 3 by two digits. The rest are dead."""
    import torch

    import tiny
    from ssae.sae.network import Activations

    model = tiny.model(behaviours=0, concepts=0, numbers=0, track_code=False)
    ids = [token for (token,) in model.layout.tokenize([" the", " to", " is", "3", "7"])]

    def by_rule(batch, states):
        values = torch.zeros(len(batch.sizes), model.features)
        triggers = values.long()
        fires = torch.stack([batch.tokens == token for token in ids], 1) & (batch.position > 0)[:, None]
        fires = torch.cat([fires[:, :3], fires[:, 3:].any(1, keepdim=True)], 1)
        values[:, :4], triggers[:, :4] = (batch.by_part(fires) & batch.filled[..., None]).float().max(1)
        return Activations(values, triggers - 1)

    model.activate_on = by_rule
    return model


@pytest.fixture(scope="session")
def explained(lexical, tmp_path_factory):
    import ssae
    import tiny

    folder = tmp_path_factory.mktemp("explained")
    return ssae.explain(tiny.TRACES, lexical, folder, held_out_share=0.4, cache=False), folder
