import shutil
from contextlib import chdir

import pytest

from guards import stand_ins
from guards.behaviour import copy_of_sample
from ssae import bundled


@pytest.fixture
def sample(tmp_path):
    """A copy of the folders that the first release wrote."""
    return copy_of_sample(tmp_path)


@pytest.fixture(scope="session")
def stand_in_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSAE_CACHE", str(tmp_path_factory.mktemp("cache")))
        stand_ins.write_all()
    return folder


@pytest.fixture
def among_stand_ins(stand_in_folder, tmp_path, monkeypatch):
    """Works in a copy of the stand-ins, two of which take the place of the bundled models."""
    folder = shutil.copytree(stand_in_folder, tmp_path / "work")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(bundled, "MODEL", folder / "math-small")
    monkeypatch.setattr(bundled, "THINKING_MODEL", folder / "think-small")
    for name in bundled.MODELS:
        monkeypatch.setitem(bundled.MODELS, name, folder / name)
