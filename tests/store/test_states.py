import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from torch.testing import assert_close

import tiny
from ssae.backbone.batch import Batch
from ssae.backbone.runtime import Runtime
from ssae.store.states import StateSource


@pytest.fixture(scope="module")
def model():
    return tiny.model()


@pytest.fixture
def windows(model):
    return tiny.windows(model, tiny.TRACES[:10])


def filled(model, windows):
    source = StateSource(model, Runtime())
    source.reserve(windows)
    source.read(windows)
    return source


def test_cached_and_live_logits_agree(model, windows, monkeypatch):
    filled(model, windows)
    chosen = [windows[7], windows[2].select(1, 3)]
    live = model.read_states(chosen)
    monkeypatch.setattr(model, "read_states", None)
    cached = StateSource(model, Runtime()).read(chosen)

    def logits(states):
        batch = Batch(chosen, model.device, states)
        return model.backbone.head.logits(model.read_out(batch, model(batch).codes)[0])

    assert_close(logits(cached), logits(live), atol=2e-2, rtol=0)
    assert_close(cached.logprobs, live.logprobs, atol=1e-2, rtol=0)
    ids = torch.from_numpy(windows[7].ids).long()
    plain = model.backbone.lm(ids.masked_fill(ids < 0, model.layout.separator)[None]).logits[0, -5:]
    ours = model.backbone.head.logits(cached.final[: windows[7].rows][-5:])
    assert_close(ours.log_softmax(1), plain.log_softmax(1), atol=1e-2, rtol=0)


def test_the_size_is_said_before_it_is_written(model, windows, caplog):
    caplog.set_level("INFO", "ssae")
    source = StateSource(model, Runtime())
    source.reserve(windows)
    said = float(caplog.text.split("up to ")[1].split(" kB")[0])
    assert not any(source.cache.folder.iterdir())
    source.read(windows)
    assert sum(path.stat().st_size for path in source.cache.folder.iterdir()) == pytest.approx(
        said * 1000, rel=0.02
    )


def test_only_what_is_missing_is_computed(model, windows, monkeypatch):
    expected, asked, read = model.read_states(windows), [], model.read_states
    filled(model, windows[::2])
    monkeypatch.setattr(model, "read_states", lambda missing, *_: asked.extend(missing) or read(missing))
    assert_close(filled(model, windows).read(windows), expected, atol=1e-2, rtol=0)
    assert len(asked) == 5


@pytest.mark.parametrize("other", [{"layer": 0}, {"dtype": "bfloat16"}, {"folder": 1}, {"step_tokens": 4}])
def test_other_layers_dtypes_weights_and_boundaries_miss(model, windows, other):
    filled(model, windows)
    stranger = tiny.model(**{"folder": tiny.backbone(seed=1)} if "folder" in other else other)
    assert not StateSource(stranger, Runtime()).has(tiny.windows(stranger, tiny.TRACES[:1])[0])


def test_a_full_disk_means_states_on_the_fly(model, windows, monkeypatch, caplog):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    source = filled(model, windows)
    assert "computed on the fly" in caplog.text
    assert not any(source.cache.folder.iterdir())
    assert_close(source.read(windows), model.read_states(windows))


def test_a_shard_that_cannot_be_opened_now_is_kept(model, windows, monkeypatch):
    (shard,) = filled(model, windows).cache.folder.iterdir()
    monkeypatch.setattr("ssae.store.cache.safe_open", Mock(side_effect=OSError("Too many open files")))
    assert not StateSource(model, Runtime()).has(windows[0])
    assert shard.exists()


def test_a_truncated_shard_is_computed_again(model, windows, caplog):
    (shard,) = filled(model, windows).cache.folder.iterdir()
    shard.write_bytes(shard.read_bytes()[:-100])
    assert filled(model, windows).has(windows[0])
    assert "damaged" in caplog.text


@pytest.mark.parametrize("for_training", [False, True])
def test_changed_bytes_are_noticed_and_the_cache_is_rebuilt(model, windows, caplog, for_training):
    source = filled(model, windows)
    expected, (shard,) = source.read(windows), source.cache.folder.iterdir()
    whole = shard.read_bytes()
    for place in (whole.index(b"F16"), len(whole) // 2, len(whole) - 1):
        caplog.clear()
        for other in shard.parent.iterdir():
            other.unlink()
        shard.write_bytes(whole[:place] + b"I" + whole[place + 1 :])
        source = StateSource(model, Runtime())
        source.reserve(windows)
        read = source.read_for_training if for_training else source.read
        assert_close(read(windows), expected, atol=1e-2, rtol=0)
        assert "is damaged" in caplog.text
        read(windows)  # Those that were read before the damage was met went with their shard.
        assert all(map(StateSource(model, Runtime()).cache.get, windows))


def test_codes_only_reads_the_cache_and_adds_nothing_to_it(model, windows):
    source = filled(model, windows[::2])
    states = source.read(windows, codes_only=True)
    assert states.final.shape[1] == 0
    assert_close(states.middle, model.read_states(windows).middle, atol=1e-2, rtol=0)
    assert [source.has(window) for window in windows] == [True, False] * 5
