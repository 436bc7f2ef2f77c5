"""A backbone's fingerprint: a name for its weights and its vocabulary, wherever and however they lie."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ssae.console import progress
from ssae.files import digest, file_digest, write_text
from ssae.model.config import Runtime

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
