"""The file of samples: JSON Lines, with a question and its pool on each line, in the data's order."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ssae._version import __version__
from ssae.backbone.chat_template import Chat
from ssae.errors import OutdatedError, SSAEError
from ssae.files import naming, require_same
from ssae.llm import stopping
from ssae.llm.language_model import LLM, Reply
from ssae.llm.prompts import Question
from ssae.records import SAMPLES_FORMAT
from ssae.traces import question_key
from ssae.traces.files import names
from ssae.validation import field_names

_OPENING = json.dumps({"format": SAMPLES_FORMAT.name})[:-1].encode()
_WRITTEN = ("format", "format_version", "model", "sampling", "source", "ssae_version", "sample")
_COSTS = ("extra_tokens", "reread_tokens", *stopping.FIELDS)
_UNSAID: dict[str, Any] = dict.fromkeys(("steering", "choice", "stopping", *field_names(Chat)))
"""A row without one of these was sampled without it."""
_ENDINGS = ("finish_reason", "stop_reason", "finish_reasons", "done_reason")
_ROLES = names.CHAT + names.QUESTION + names.STEPS + names.SAMPLES + names.RESPONSE + names.THINKING
_ROLES += names.REFERENCE + names.GOLD + names.LABELS + names.CORRECT + names.ID + names.VAGUE_RESPONSE
_ROLES += ("body", "score", "reward")
_TAKEN = {names.plain(name) for name in _WRITTEN + _COSTS + _ENDINGS + _ROLES}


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

    def __init__(self, path: Path, llm: LLM, sampling: Mapping[str, Any]) -> None:
        self._path, self._llm, self._sampling = path, llm, dict(sampling)

    def _lines(self) -> Iterator[bytes]:
        if self._path.exists():
            with self._path.open("rb") as file:
                yield from file

    def resume(self, questions: Sequence[Question]) -> int:
        """How many of `questions` have their pools. A line that a killed writer tore is removed."""
        done: set[int] = set()
        size, weights = 0, None
        for number, line in enumerate(self._lines(), 1):
            place, is_torn = f"{self._path}, line {number},", not line.endswith(b"\n")
            if not (line.startswith(_OPENING) or (is_torn and _OPENING.startswith(line))):
                raise SSAEError(f"{place} holds something other than samples. Give a new file.")
            try:
                row = SAMPLES_FORMAT.loads(line, Path(place))
            except SSAEError as error:
                if not (is_torn and isinstance(error.__cause__, ValueError)):
                    raise
                os.truncate(self._path, size)
                break
            self._require_same_sampling(row)
            weights = row["sampling"].get("weights")
            # A stored file may have a pool for each spelling of a question.
            if (key := question_key(str(row.get("question")))) not in done:
                self._require_same_question(row, questions, len(done), place)
            done.add(key)
            size += len(line)
            if is_torn:  # It lacks only its line break.
                self._append("\n")
                break
        if weights and len(done) < len(questions) and self._llm.conditions.get("weights") != weights:
            raise OutdatedError(
                f"{self._path} holds samples of other weights than the server has now. Give a new file."
            )
        return len(done)

    def _require_same_sampling(self, row: dict[str, Any]) -> None:
        before = _UNSAID | {"model": row.get("model"), **row.get("sampling", {})}
        for name in before.get("refused") or ():  # The server did without it, whatever was asked.
            before.pop(name, None)
        now = _UNSAID | self._sampling
        if before.get("prompt") != now["prompt"]:  # A prompt is too long to quote.
            raise OutdatedError(f"{self._path} holds other samples (another prompt). Give a new file.")
        require_same(
            self._path, "other samples", before, {"model": self._llm.name, **now}, "Give a new file."
        )

    def _require_same_question(
        self, row: dict[str, Any], questions: Sequence[Question], index: int, place: str
    ) -> None:
        if index >= len(questions):
            raise OutdatedError(f"{self._path} holds more than {index:,} questions already. Give a new file.")
        question = questions[index]
        if (row.get("question"), row.get("gold")) != (question.text, question.gold):
            raise OutdatedError(
                f"{place} holds another question or gold answer than the data's question {question.id}. "
                "Give a new file."
            )

    def add(
        self, question: Question, replies: Sequence[Reply], costs: Sequence[Mapping[str, int]] = ()
    ) -> None:
        """Append the pool of `question`. `costs` has more fields for each reply."""
        row = {
            "id": question.id,
            "question": question.text,
            "gold": question.gold,
            "samples": [
                {"text": reply.text.strip(), "finish_reason": "length" if reply.cut_off else "stop"}
                | {**cost, **(reply.thinking or {})}
                for reply, cost in zip(replies, costs or [{}] * len(replies), strict=True)
            ],
            "model": self._llm.name,
            "sampling": self._sampling | self._llm.conditions,
            "ssae_version": __version__,
        }
        self._append(json.dumps(SAMPLES_FORMAT.stamped(row | _metadata(question)), default=str) + "\n")

    def _append(self, text: str) -> None:
        with naming(self._path), self._path.open("ab") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
