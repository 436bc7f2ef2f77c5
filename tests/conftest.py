import json
import os

import pytest

# Tiny models are quicker on one thread, and the processes that tests start should add up floats as we do.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SSAE_CACHE", str(tmp_path / "cache"))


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
