import shutil
from pathlib import Path

import hf_xet
import pytest
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

import tiny
from ssae import SSAE
from ssae.backbone import fingerprint
from ssae.files import file_digest

COMMIT = "1" * 40


@pytest.mark.parametrize("layout", ["xet", "blobs", "copies"])
def test_a_backbone_is_the_same_in_any_layout_of_the_hubs_cache(layout, trained, tmp_path):
    repository = tmp_path / "hub/models--lab--backbone"
    snapshot = shutil.copytree(tiny.backbone(), repository / "snapshots" / COMMIT)
    weights = snapshot / "model.safetensors"
    if layout != "copies":
        (repository / "blobs").mkdir()
        blob = weights.rename(repository / "blobs" / file_digest(weights))
        try:
            weights.symlink_to(blob)
        except OSError:
            pytest.skip("Windows allows links only with a privilege.")
    if layout == "xet":
        (hashed,) = hf_xet.hash_files([str(blob)])
        assert publish_blob_to_shared_store(
            blob_path=str(blob),
            xet_hash=hashed.hash,
            cache_dir=tmp_path / "hub",
            expected_size=blob.stat().st_size,
        )
    assert (
        SSAE.from_pretrained(trained, backbone=snapshot).identity()
        == SSAE.from_pretrained(trained).identity()
    )


def test_large_weights_are_read_once_until_they_change(tmp_path, monkeypatch):
    folder, read = Path(shutil.copytree(tiny.backbone(), tmp_path / "backbone")), []
    tokenizer = tiny.model().backbone.tokenizer
    monkeypatch.setattr(fingerprint, "_REMEMBERED_BYTES", 0)
    monkeypatch.setattr(fingerprint, "file_digest", lambda file: read.append(file) or file_digest(file))
    first, again = (fingerprint.fingerprint(folder, tokenizer) for _ in range(2))
    assert (again, len(read)) == (first, 1)
    shutil.copyfile(Path(tiny.backbone(seed=1), "model.safetensors"), folder / "model.safetensors")
    assert fingerprint.fingerprint(folder, tokenizer) != first
