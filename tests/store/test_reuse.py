from dataclasses import replace

import pytest

import ssae
import tiny
from ssae.moves.annotate import annotate_each
from ssae.store import encoder

TRACES = tiny.TRACES[:12]


@pytest.fixture(scope="module")
def model(thinker):
    loaded = ssae.SSAE.from_pretrained(thinker)
    loaded.backbone.chunk_tokens = 300
    return loaded


def moves(annotated):
    return [trace.moves for trace in annotated]


def test_commands_on_files_share_each_traces_codes(model, tmp_path, backbone_reads):
    first = ssae.annotate(TRACES[:6], model)
    ssae.stats(TRACES[:9], model)
    renamed = [replace(trace, id=f"new {trace.id}") for trace in reversed(TRACES)]
    again = ssae.annotate(renamed, model)
    assert [found.trace for found in again] == renamed and moves(again)[:-7:-1] == moves(first)
    assert moves(ssae.annotate(renamed, model, tmp_path / "store")) == moves(again)
    assert len(backbone_reads) == len(TRACES)


def test_without_the_cache_nothing_is_kept(model, tmp_path):
    ssae.annotate(TRACES[:2], model, cache=False)
    assert not (tmp_path / "cache").exists()


def test_a_stopped_command_resumes_on_a_log_that_has_grown(model, backbone_reads):
    _, traces = annotate_each(TRACES[:8], model)
    next(traces)
    traces.close()
    assert 0 < len(backbone_reads) < 8
    ssae.stats(TRACES, model)
    assert len(backbone_reads) == len(TRACES)


def test_two_commands_encode_the_same_files_at_once(model, monkeypatch):
    model_rows, of_second = encoder.model_rows, []

    def with_a_second_command(chunk):
        monkeypatch.setattr(encoder, "model_rows", model_rows)
        of_second.append(ssae.stats(TRACES, model))
        return model_rows(chunk)

    monkeypatch.setattr(encoder, "model_rows", with_a_second_command)
    assert [ssae.stats(TRACES, model)] == of_second


def test_an_unwritable_cache_stops_nothing(model, tmp_path, caplog):
    (tmp_path / "file").touch()
    found = ssae.stats(TRACES, model, cache_dir=tmp_path / "file/cache")
    assert caplog.text.count("The cache cannot grow") == 1
    assert found == ssae.stats(TRACES, model, cache=False)


@pytest.mark.parametrize("place", [100, -12])
def test_a_damaged_shard_is_computed_again(model, tmp_path, caplog, place):
    expected = ssae.annotate(TRACES[:1], model)
    (shard,) = tmp_path.glob("cache/stores/*/*.parquet")
    whole = shard.read_bytes()
    shard.write_bytes(whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :])
    assert ssae.annotate(TRACES[:1], model) == expected
    assert "is damaged" in caplog.text and shard.read_bytes() == whole
