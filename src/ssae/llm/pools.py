"""The file of samples: JSON Lines, with a question and its pool on each line, in the data's order."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ssae._version import __version__
from ssae.errors import OutdatedError, SSAEError
from ssae.files import Format
from ssae.llm.base import Reply
from ssae.llm.questions import Question
from ssae.traces import names

FORMAT = Format("ssae-samples", 1)

_OPENING = json.dumps({"format": FORMAT.name})[:-1].encode()
_OWN = ("format", "format_version", "model", "sampling", "source", "ssae_version", "sample")
_ENDINGS = ("finish_reason", "stop_reason", "finish_reasons", "done_reason")
_ROLES = names.CHAT + names.QUESTION + names.STEPS + names.SAMPLES + names.RESPONSE + names.THINKING
_ROLES += names.REFERENCE + names.GOLD + names.LABELS + names.CORRECT + names.ID + names.VAGUE_RESPONSE
_ROLES += ("body", "score", "reward")
_TAKEN = {names.plain(name) for name in _OWN + _ENDINGS + _ROLES}


def _metadata(question: Question) -> dict[str, Any]:
    """A field stays where it was, unless a reader might take it to describe the new samples."""
    moved = {
        name: value
        for name, value in question.metadata.items()
        if names.plain(name) in _TAKEN or isinstance(value, list | dict)
    }
    kept = {name: value for name, value in question.metadata.items() if name not in moved}
    return kept | ({"source": moved} if moved else {})


class PoolFile:
    """It only grows, a whole line at a time, so at any moment it can be read or resumed."""

    def __init__(self, path: Path, model: str, sampling: Mapping[str, Any]) -> None:
        self._path, self._model, self._sampling = path, model, dict(sampling)

    def _lines(self) -> Iterator[bytes]:
        if self._path.exists():
            with self._path.open("rb") as file:
                yield from file

    def resume(self, questions: Sequence[Question]) -> int:
        """How many of `questions` have their pools. A line that a killed writer tore is removed."""
        done = size = 0
        for line in self._lines():
            is_torn = not line.endswith(b"\n")
            if not (line.startswith(_OPENING) or (is_torn and _OPENING.startswith(line))):
                raise SSAEError(
                    f"{self._path}, line {done + 1}, holds something other than samples. Give a new file."
                )
            try:
                self._check(FORMAT.loads(line, Path(f"{self._path}, line {done + 1},")), questions, done)
            except SSAEError as error:
                if not (is_torn and isinstance(error.__cause__, ValueError)):
                    raise
                os.truncate(self._path, size)
                break
            if is_torn:  # It lacks only its line break.
                self._append("\n")
                return done + 1
            done, size = done + 1, size + len(line)
        return done

    def _check(self, row: dict[str, Any], questions: Sequence[Question], index: int) -> None:
        before = {"model": row.get("model"), **row.get("sampling", {})}
        for name, new in {"model": self._model, **self._sampling}.items():
            if (old := before.get(name)) != new:
                change = "another prompt" if name == "prompt" else f"{name} was {old}, is {new}"
                raise OutdatedError(f"{self._path} holds other samples ({change}). Give a new file.")
        if index >= len(questions):
            raise OutdatedError(f"{self._path} holds more than {index:,} questions already. Give a new file.")
        question = questions[index]
        if (row.get("question"), row.get("gold")) != (question.text, question.gold):
            raise OutdatedError(
                f"{self._path}, line {index + 1}, holds another question or gold answer than the data's "
                f"question {question.id}. Give a new file."
            )

    def add(self, question: Question, replies: Sequence[Reply]) -> None:
        row = {
            "format": FORMAT.name,
            "format_version": FORMAT.version,
            "id": question.id,
            "question": question.text,
            "gold": question.gold,
            "samples": [
                {"text": reply.text.strip(), "finish_reason": "length" if reply.cut_off else "stop"}
                for reply in replies
            ],
            "model": self._model,
            "sampling": self._sampling,
            "ssae_version": __version__,
        }
        self._append(json.dumps(row | _metadata(question), default=str) + "\n")

    def _append(self, text: str) -> None:
        with self._path.open("ab") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
