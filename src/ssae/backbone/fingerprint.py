"""A backbone's fingerprint: a name for its weights and its vocabulary, wherever and however they lie."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

from ssae.backbone.runtime import Runtime
from ssae.console import progress
from ssae.files import digest, file_digest, write_text

_REMEMBERED_BYTES = 50 * 2**20
"""A smaller file is hashed in a twentieth of a second, so its digest is not worth a file in the cache."""


def fingerprint(folder: Path, tokenizer: Any) -> str:
    """The fingerprint of the model whose files are in `folder`.

    The names in the Hub's cache cannot stand in for the content: with Xet they are another kind of hash, and
    on Windows the files are plain copies.
    """
    files = sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))
    digests = []
    with progress("Checking the backbone's weights", len(files)) as advance:
        for file in files:
            digests.append(_remembered_digest(file))
            advance(1)
    return digest([digests, tokenizer.get_vocab()])


def fingerprint_in_memory(model: Any, tokenizer: Any, folder: Path | None) -> str:
    """The fingerprint of a loaded model: that of its `folder`, unless its weights have changed since."""
    weights = revert_weight_conversion(model, dict(model.named_parameters()))  # Named as the files name them.
    weights = {name: weight for name, weight in weights.items() if not weight.is_meta}  # These are on disk.
    if folder and _are_stored(weights, folder, f"{model.base_model_prefix}."):
        return fingerprint(folder, tokenizer)
    return digest([{name: tensor_digest(weight) for name, weight in weights.items()}, tokenizer.get_vocab()])


def _are_stored(weights: dict[str, Tensor], folder: Path, prefix: str) -> bool:
    """Whether the files hold each of `weights`, in any dtype. They may leave `prefix` out of its name."""
    unmatched = {name.removeprefix(prefix): weight for name, weight in weights.items()}
    for file in folder.glob("model*.safetensors"):
        with safe_open(file, "pt") as stored:
            for name in stored.keys():  # noqa: SIM118 - It is no mapping.
                weight = unmatched.pop(name.removeprefix(prefix), None)
                if weight is not None and not torch.equal(stored.get_tensor(name).to(weight), weight):
                    return False
    return not unmatched


def tensor_digest(tensor: Tensor) -> str:
    return hashlib.sha256(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data).hexdigest()


def _remembered_digest(file: Path) -> str:
    """The file's SHA-256. A large file is read again only once it has been touched."""
    status = file.stat()
    if status.st_size < _REMEMBERED_BYTES:
        return file_digest(file)
    version = [str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    note = Runtime().cache_root / "digests" / digest(version)
    with suppress(OSError):
        return note.read_text(encoding="ascii", errors="replace")
    sha256 = file_digest(file)
    with suppress(OSError):  # A cache that cannot be written costs time alone.
        note.parent.mkdir(parents=True, exist_ok=True)
        write_text(note, sha256)
    return sha256
