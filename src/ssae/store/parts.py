"""The files of a store. Each is a Parquet file with the store's description and a checksum in its footer."""

import base64
import hashlib
import itertools
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ssae.errors import SSAEError, first_line, flag
from ssae.files import atomic
from ssae.records import CODES_FORMAT
from ssae.validation import checked

PARTS = "part-*.parquet"

_CHECKSUM_MARK = b"ssae-sha256:"
_BLANK_CHECKSUM = b"0" * 64
_BLOCK_BYTES = 2**20


class Shard(NamedTuple):
    """One of `of` jobs that encode a data set together. They are numbered from 0."""

    number: int = 0
    of: int = 1

    @staticmethod
    def parse(text: str) -> "Shard":
        number, _, of = text.partition("/")
        if not (number.isdecimal() and of.isdecimal() and int(number) < int(of)):
            raise SSAEError(
                f"{flag('shard')} is {text!r}. Give I/N, where I counts from 0 to N - 1, such as 0/8."
            )
        return Shard(int(number), int(of))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    @property
    def suffix(self) -> str:
        """What sets the names of its files apart."""
        return f"-shard-{self.number}-of-{self.of}" if self.of > 1 else ""

    def path(self, folder: Path, part: int) -> Path:
        return folder / f"part-{part:05d}{self.suffix}.parquet"


@dataclass(frozen=True)
class StoreInfo:
    """What a store was made from, and its size."""

    model: str
    """The model's identity."""
    data: str
    """A digest of the traces."""
    backbone: str
    dtype: str
    features: int
    traces: int
    steps: int
    parts: int
    traces_per_part: int
    """Only traces with steps count toward it."""
    ssae_version: str
    version: int = 1
    """The version of the format that it was written in. Version 1 records none of the fields below."""
    groups: dict[str, tuple[int, int]] = field(default_factory=dict, hash=False)
    """For each group of features, its first feature and the one after its last."""
    logprobs: bool = False
    """Whether it holds each token's log-probability."""
    model_source: str | None = None
    """Where the model was: a folder, a Hub id, or the name of a bundled model."""
    texts: str | None = None
    """A digest of what `data` leaves out: the whole texts, the steps' places, `cut_off` and `loops`."""
    shard: Shard = Shard()  # noqa: RUF009 - It is a tuple.
    """In a shard's files, the counts above are that shard's."""
    head: str | None = None
    """The identity of the head that wrote the columns of moves. None if the store has none."""
    cut_off: int | None = None
    """How many of the traces were cut off. None if the store does not say."""
    logprob_sums: bool = False
    """Whether it holds each step's log-probability. Rows from version 1 have it without their tokens'."""
    model_weights: str | None = None
    """The checksum of the weights at `model_source`. It tells without loading them whether they changed."""

    def inputs(self) -> dict[str, object]:
        """What decides the store's content, as far as it records that."""
        inputs = {
            "model": self.model,
            "data": self.data,
            "dtype": self.dtype,
            "log-probabilities": self.logprob_sums,
            "shards": self.shard.of,
            "head for moves": self.head,
        }
        return inputs if self.texts is None else inputs | {"texts": self.texts}


@contextmanager
def reading(path: Path) -> Iterator[pq.ParquetFile]:
    """A file of a store. If pyarrow cannot make sense of it, the error names it."""
    with path.open("rb") as source:
        try:
            yield pq.ParquetFile(source)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise _damaged(path, first_line(error)) from None


def _damaged(path: Path, cause: str) -> SSAEError:
    return SSAEError(f"{path} is damaged ({cause}). Remove it and encode again, which reads only its traces.")


def _checksum(path: Path) -> tuple[int, bytes, bytes] | None:
    """The checksum's place in the file, its recorded value, and the SHA-256 of all the other bytes."""
    with path.open("rb") as file:
        # A Parquet file ends with its footer, the footer's length in 4 bytes, and 4 magic bytes.
        file.seek(-8, os.SEEK_END)
        footer_start = file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
        before, mark, rest = file.read().rpartition(_CHECKSUM_MARK)
        if not mark:
            return None
        recorded, after = rest[: len(_BLANK_CHECKSUM)], rest[len(_BLANK_CHECKSUM) :]
        found = hashlib.sha256(before + after)
        for start in range(file.seek(0), footer_start, _BLOCK_BYTES):
            found.update(file.read(min(_BLOCK_BYTES, footer_start - start)))
    return footer_start + len(before + mark), recorded, found.hexdigest().encode()


def read_info(path: Path, verify: bool = True) -> StoreInfo:
    """A file's description of its store. To `verify` the checksum, if there is one, it is read whole."""
    with reading(path) as file:
        description = (file.metadata.metadata or {}).get(b"ssae", b"{}")
    if verify and (checksum := _checksum(path)) and checksum[1] != checksum[2]:
        raise _damaged(path, "its checksum does not match")
    return checked(StoreInfo, CODES_FORMAT.loads(description, path), str(path))


def read_explanation(path: Path) -> bytes | None:
    """The record of its model's explanation, if the file carries one."""
    with reading(path) as file:
        packed = (file.metadata.metadata or {}).get(b"explanation")
    return packed and zlib.decompress(base64.b64decode(packed))


def write_part(
    path: Path, info: StoreInfo, tables: Iterator[pa.Table], explanation: bytes | None = None
) -> None:
    """Write a row group for each table. The first one settles the columns.

    The `explanation` goes into the footer, since Polars refuses a folder with anything but Parquet in it.
    """
    first = next(tables)
    schema = first.schema.with_metadata({"ssae": CODES_FORMAT.dumps(asdict(info))})
    with atomic(path) as draft:
        with pq.ParquetWriter(draft, schema, compression="zstd") as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table, row_group_size=len(table) or None)
            if explanation:
                writer.add_key_value_metadata({"explanation": base64.b64encode(zlib.compress(explanation))})
            writer.add_key_value_metadata({"checksum": _CHECKSUM_MARK + _BLANK_CHECKSUM})
        if checksum := _checksum(draft):
            with draft.open("r+b") as file:
                file.seek(checksum[0])
                file.write(checksum[2])
