"""Teaching a mark in the live page. Each answer goes to the mark's file at once. Calls must not overlap."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ssae.errors import SSAEError
from ssae.explorer.results import Results
from ssae.explorer.text import shown_text
from ssae.moves.teaching.mark import Mark
from ssae.moves.teaching.session import Labelling
from ssae.moves.teaching.steps import Ask
from ssae.moves.teaching.teach import teach
from ssae.store.marks import default_path, mark_files

_FEATURES = 8


@dataclass
class _Lesson:
    mark: Mark
    labelling: Labelling
    """The mark itself, or its audit."""
    ask: Ask | None
    """The step that waits for an answer."""


def _shown(ask: Ask) -> dict[str, Any]:
    return {
        "trace": ask.trace,
        "trace_id": ask.trace_id,
        "step": ask.step,
        **shown_text(ask.text),
        "question": shown_text(ask.question),
        "before": list(map(shown_text, ask.before)),
        "after": list(map(shown_text, ask.after)),
    }


def _state(lesson: _Lesson) -> dict[str, Any]:
    mark, is_audit = lesson.mark, lesson.labelling is not lesson.mark
    audit = mark.audit() if is_audit else None
    return {
        "name": mark.name,
        "description": mark.record.description,
        "path": str(mark.path),
        "counts": lesson.labelling.counts._asdict(),
        "ask": lesson.ask and _shown(lesson.ask),
        "features": [reliance._asdict() for reliance in mark.top_features(_FEATURES)],
        "audit": audit and {"size": audit.size, **asdict(audit.accuracy())},
    }


class Teaching:
    """The marks that are being taught. Each method gives all that the page shows of one."""

    def __init__(self, results: Results) -> None:
        self._inputs, self._paths = results.untaught, mark_files(results.given_marks)
        self._lessons: dict[str, _Lesson] = {}

    def _path(self, name: str) -> Path:
        return self._paths.get(name) or default_path(self._inputs.given_store or self._inputs.store, name)

    def begin(
        self,
        name: str,
        description: str,
        examples: Sequence[str],
        pattern: str | None,
        features: Sequence[int],
    ) -> dict[str, Any]:
        """Begin a mark, or go on from its file. One named like the head's move or mark corrects it."""
        moves, marks = self._inputs.names
        is_new_correction = name in (*moves, *marks) and not self._path(name).exists()
        mark = teach(
            self._inputs.store,
            name,
            self._inputs.model,
            examples=examples,
            features=features,
            out=self._path(name),
            pattern=pattern,
            description=description,
            correct=is_new_correction,
        )
        self._lessons[name] = _Lesson(mark, mark, mark.next_step())
        return _state(self._lessons[name])

    def _lesson(self, name: str) -> _Lesson:
        """After a restart of the server, the mark is read from its file again."""
        if name not in self._lessons:
            if not self._path(name).exists():
                raise SSAEError(f"No mark {name} has been begun.")
            self.begin(name, "", (), None, ())
        return self._lessons[name]

    def show(self, name: str, audit: bool) -> dict[str, Any]:
        """Go on with the teaching, or with the `audit`, which is drawn if there is none."""
        lesson = self._lesson(name)
        labelling = lesson.mark.audit() if audit else lesson.mark
        if labelling is not lesson.labelling:
            lesson.labelling, lesson.ask = labelling, labelling.next_step()
        return _state(lesson)

    def answer(self, name: str, audit: bool, trace: int, step: int, label: bool | None) -> dict[str, Any]:
        """The page names the `trace` and the `step` that it showed, so that no other gets the answer."""
        self.show(name, audit)
        lesson = self._lesson(name)
        if lesson.ask is None or (lesson.ask.trace, lesson.ask.step) != (trace, step):
            raise SSAEError("Another step is now in question, so this answer was not saved. Reload.")
        lesson.labelling.answer(lesson.ask, label)
        lesson.ask = lesson.labelling.next_step()
        return _state(lesson)

    def undo(self, name: str) -> dict[str, Any]:
        lesson = self._lesson(name)
        if (ask := lesson.labelling.undo()) is None:
            raise SSAEError("There is no answer to take back since the mark was opened.")
        lesson.ask = ask
        return _state(lesson)
