import pytest

import ssae
import tiny
from ssae import SSAEError
from ssae.backbone.runtime import Runtime
from ssae.store.cache_space import CacheSpace

THREE_SHARDS = Runtime(cache_gb=3500e-9)
CODES, STATES = ("stores", "0" * 16), ("states-v3", f"backbone-{'0' * 16}")


def add(space, name):
    space.folder.mkdir(parents=True, exist_ok=True)
    path = space.folder / f"{name}.{'parquet' if space.folder.parent.name == 'stores' else 'safetensors'}"
    path.write_bytes(bytes(1000))
    space.added(path)
    return path


def kept():
    return "".join(sorted(path.stem for path in Runtime().cache_root.glob("st*/*/*")))


def test_the_least_recently_used_of_states_and_codes_go_first():
    first = add(CacheSpace(THREE_SHARDS, *CODES), "a")
    add(CacheSpace(THREE_SHARDS, *STATES), "b")
    add(CacheSpace(THREE_SHARDS, *CODES), "c")
    CacheSpace(THREE_SHARDS, *CODES).use(first)
    running = CacheSpace(THREE_SHARDS, *CODES)
    add(running, "d")
    assert kept() == "acd"
    add(running, "e")
    assert kept() == "ade"


def test_what_a_running_command_uses_stays_until_it_ends():
    running = CacheSpace(THREE_SHARDS, *STATES)
    for name in "abcd":
        add(running, name)
    add(CacheSpace(THREE_SHARDS, *STATES), "e")
    assert kept() == "abcde"
    del running
    add(CacheSpace(THREE_SHARDS, *CODES), "f")
    assert kept() == "def"


def test_the_lease_of_a_killed_command_protects_nothing():
    killed = CacheSpace(THREE_SHARDS, *STATES)
    add(killed, "a")
    (lease,) = Runtime().cache_root.glob("leases/*")
    del killed
    lease.touch()
    CacheSpace(THREE_SHARDS, *CODES).make_room(3000)
    assert kept() == "" and not lease.exists()


def test_the_users_own_files_in_the_caches_folder_stay():
    own = Runtime().cache_root / "stores/mine/part-00000.parquet"
    own.parent.mkdir(parents=True)
    own.write_bytes(bytes(10_000))
    add(CacheSpace(THREE_SHARDS, *CODES), "a")
    assert own.exists()


def test_commands_keep_to_the_limit(with_head, tmp_path, monkeypatch, backbone_reads):
    monkeypatch.setenv("SSAE_CACHE_GB", "0")
    ssae.encode(tiny.TRACES[:2], with_head, tmp_path / "store")
    assert list(tmp_path.glob("cache/states-*/*/*"))
    for traces in (tiny.TRACES[2:4], tiny.TRACES[4:6], tiny.TRACES[4:6]):
        ssae.annotate(traces, with_head)
    assert len(list(tmp_path.glob("cache/st*/*/*"))) == 1 and len(backbone_reads) == 6
    monkeypatch.setenv("SSAE_CACHE_GB", "plenty")
    with pytest.raises(SSAEError, match="SSAE_CACHE_GB"):
        ssae.annotate(tiny.TRACES[:2], with_head)
