"""The formats that ssae stores, and the base of the classes that are stored in them.

Every record is JSON that names its format and its version. It is written in the current version, and
upgraded to it on load. To change a format, add a step to `upgrades.py`, list it here, and write a sample of
the new version with `tests/samples/make.py`.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from ssae import upgrades
from ssae.errors import SSAEError, first_line
from ssae.files import PathLike, write_text
from ssae.upgrades import Json
from ssae.validation import checked


@dataclass(frozen=True)
class RecordFormat:
    name: str
    steps: tuple[Callable[[Json], Json], ...] = ()
    """The upgrades from version 1 to 2, from 2 to 3, and so on."""
    indent: int | None = 2
    """None keeps a large record on one line."""

    @property
    def version(self) -> int:
        return len(self.steps) + 1

    def stamped(self, record: Mapping[str, Any]) -> Json:
        return {"format": self.name, "format_version": self.version, **record}

    def dumps(self, record: Mapping[str, Any]) -> str:
        return json.dumps(self.stamped(record), indent=self.indent, allow_nan=False) + "\n"

    def loads(self, text: bytes, origin: Path) -> Json:
        """The record in `text`, in the current version and without its stamp. Errors name `origin`."""
        try:
            record = json.loads(text)
        except ValueError as error:
            raise SSAEError(f"{origin} is damaged ({first_line(error)}).") from error
        if not isinstance(record, dict) or record.pop("format", None) != self.name:
            raise SSAEError(f"{origin} is not in the {self.name} format.")
        version = record.pop("format_version", None)
        if version not in range(1, self.version + 1):
            raise SSAEError(
                f"{origin} is in version {version} of the {self.name} format, and this ssae reads "
                f"up to version {self.version}. Upgrade ssae."
            )
        try:
            for step in self.steps[int(version) - 1 :]:
                record = step(record)
        except (LookupError, TypeError, AttributeError) as error:
            raise SSAEError(f"{origin} is damaged: it is not as version {version} was written.") from error
        return record

    def write(self, path: Path, record: Mapping[str, Any]) -> None:
        write_text(path, self.dumps(record))

    def read(self, path: Path) -> Json:
        if not path.is_file():
            raise SSAEError(f"{path} is missing.")
        return self.loads(path.read_bytes(), path)


MODEL_FORMAT = RecordFormat("ssae-model", (upgrades.model_1_to_2, upgrades.model_2_to_3))
TRAINING_FORMAT = RecordFormat("ssae-training", (upgrades.training_1_to_2,))
TRAINER_STATE_FORMAT = RecordFormat("ssae-trainer-state")
MOVE_HEAD_FORMAT = RecordFormat("ssae-move-head", (upgrades.move_head_1_to_2,))
CODES_FORMAT = RecordFormat("ssae-codes", (upgrades.codes_1_to_2, upgrades.codes_2_to_3))
EVALUATION_FORMAT = RecordFormat("ssae-evaluation")
EXPLAINING_FORMAT = RecordFormat("ssae-explaining")
EXPLANATION_FORMAT = RecordFormat(
    "ssae-explanation", (upgrades.explanation_1_to_2, upgrades.explanation_2_to_3), indent=None
)
PROBING_FORMAT = RecordFormat("ssae-probing", (upgrades.probing_1_to_2,))
CHECKER_FORMAT = RecordFormat("ssae-checker", (upgrades.checker_1_to_2,), indent=None)
VOTING_FORMAT = RecordFormat("ssae-voting", (upgrades.voting_1_to_2, upgrades.voting_2_to_3), indent=None)
SAMPLES_FORMAT = RecordFormat("ssae-samples")
DIRECTIONS_FORMAT = RecordFormat("ssae-directions")
SWEEP_FORMAT = RecordFormat("ssae-sweep")
SETTLING_FORMAT = RecordFormat("ssae-settling", indent=None)
RUN_FORMAT = RecordFormat("ssae-run")
MARK_FORMAT = RecordFormat("ssae-mark", indent=None)
DISCOVERY_FORMAT = RecordFormat("ssae-discovery", indent=None)


@dataclass(frozen=True, repr=False)
class StoredRecord:
    """A dataclass whose fields are the keys of one JSON file."""

    FORMAT: ClassVar[RecordFormat]
    FILE: ClassVar[str]
    """The file's name in its folder."""

    def save(self, folder: PathLike) -> None:
        """Write the record into `folder`."""
        self.FORMAT.write(Path(folder).expanduser() / self.FILE, asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        """The record in the file `path`, upgraded and checked."""
        return checked(cls, cls.FORMAT.read(path), str(path))
