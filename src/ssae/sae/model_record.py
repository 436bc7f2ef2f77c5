"""The base of the records that are kept beside a model, such as its labels and its probes."""

from typing import ClassVar, Self

from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.records import StoredRecord
from ssae.sae.folders import find_record


class ModelRecord(StoredRecord):
    """A record that is found by its own folder, or by anything that names its model."""

    FOLDER: ClassVar[str]
    """The name of its folder beside the model."""
    MISSING: ClassVar[str]
    """What follows "FOLDER holds no" in the error, with the mend."""

    @classmethod
    def load(cls, folder: PathLike, *, revision: str | None = None) -> Self:
        """Open a stored result.

        Args:
            folder: The folder that it was written to, or whatever `SSAE.from_pretrained` takes.
            revision: A branch, tag or commit, if `folder` is a Hub id.
        """
        if path := find_record(folder, cls.FOLDER, cls.FILE, revision):
            return cls.read(path)
        raise SSAEError(f"{folder} holds no {cls.MISSING}")
