"""The record of a move head, which is the part of a model that names moves. It is read without torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ssae.console import log
from ssae.files import digest
from ssae.records import MOVE_HEAD_FORMAT, StoredRecord
from ssae.sae.folders import find_record

FOLDER = "moves"
RECORD = "head.json"
WEIGHTS = "head.safetensors"


@dataclass(frozen=True)
class HeadRecord(StoredRecord):
    """What head.json says."""

    FORMAT = MOVE_HEAD_FORMAT
    FILE = RECORD

    model: str
    """The model's identity."""
    moves: tuple[str, ...]
    marks: dict[str, float]
    """Each mark with the probability from which a step carries it."""
    weights_sha256: str
    reads: Literal["code", "states"]
    questions: tuple[int, ...] | None
    """The `question_hash` of each question that it learned from, if that is known."""
    novelty_limit: float | None
    """A step whose novelty is above this is unfamiliar to the head, and gets no move. None for no limit."""
    fitting: dict[str, Any] = field(default_factory=dict)
    """What the head was fitted on, and its scores."""
    latin_only: bool = False
    """Whether it learned from the Latin script alone, so that a step in another is unfamiliar to it."""

    @property
    def identity(self) -> str:
        """A name for what the head computes. Stores keep it."""
        limits = filter(None, [self.novelty_limit, self.latin_only])
        return digest([self.weights_sha256, self.moves, list(self.marks.items()), *limits])


def find_head(model_folder: Path | None, model: str) -> tuple[Path, HeadRecord] | None:
    """The folder and the record of the head beside the model whose identity is `model`, if it has one."""
    if model_folder is None or not (path := find_record(model_folder, FOLDER, RECORD)):
        return None
    record = HeadRecord.read(path)
    if record.model != model:
        log.warning("%s is for other weights, so it is not used. Run `ssae fit-moves` again.", path.parent)
        return None
    return path.parent, record
