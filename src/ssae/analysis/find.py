"""`find`: steps by their move, marks or feature, or by their likeness to given steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import pyarrow as pa

from ssae import bundled, keywords, notebook
from ssae.analysis.likeness import Likeness
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import PathLike
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.events import Events
from ssae.store.explanations.checked_labels import CheckedLabels
from ssae.store.filters import Where, conditions_of, selected
from ssae.store.hosts import hosted_rows
from ssae.store.inputs import Inputs
from ssae.store.marks import Marks
from ssae.store.move_inputs import open_moves
from ssae.store.selection import Selection
from ssae.validation import Count, Whole, typed

if TYPE_CHECKING:
    import pandas as pd

    from ssae.sae.model import SSAE

USUAL_TOP = 20

Order = Literal["strongest", "random", "data"]


@dataclass(frozen=True)
class SharedFeature:
    """A feature that a step shares with the examples."""

    feature: int
    label: str | None
    """None if it has none, if that fails on these traces, or if the feature is only weak in this step."""
    activation: float
    weight: float
    """What it adds to the likeness."""

    def __str__(self) -> str:
        return f"{self.feature} {self.label}" if self.label else str(self.feature)


@dataclass(frozen=True)
class FoundStep:
    id: str
    """The trace's id."""
    trace: int
    """The trace's number in the store."""
    step: int
    steps: int
    """How many steps the trace has."""
    thinking: bool
    move: str | None
    marks: tuple[str, ...]
    score: float
    """The likeness, or else the feature's activation, or else the probability of the move and the marks."""
    text: str
    before: tuple[str, ...]
    after: tuple[str, ...]
    question: str
    drivers: tuple[SharedFeature, ...] = ()
    """With `like`: the features that add most to its likeness."""
    fields: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The trace's and the step's own fields."""


@dataclass(frozen=True, repr=False)
class Found(notebook.Tabular):
    """The steps that were found. It can be indexed and iterated."""

    steps: tuple[FoundStep, ...]
    matches: int
    """How many steps meet the conditions, of which `top` may have kept only some."""
    searched: int
    feature: int | None = None
    """The feature that was asked for."""
    label: str | None = None
    """Its label, unless that fails on these traces."""
    level: float = 0.0
    """The activation from which it matched. A concept matches only where it is strong."""

    def __repr__(self) -> str:
        return f"<Found {len(self):,} of {self.matches:,} matching steps>"

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[FoundStep]:
        return iter(self.steps)

    def __getitem__(self, index: int) -> FoundStep:
        return self.steps[index]

    def _repr_html_(self) -> str:
        shown, header = self.steps[:USUAL_TOP], ["trace", "step", "move", "score", "text"]
        rows = [[step.id, str(step.step), step.move or "", f"{step.score:.2f}", step.text] for step in shown]
        if any(step.drivers for step in shown):
            header.append("shares")
            rows = [[*row, "; ".join(map(str, step.drivers))] for row, step in zip(rows, shown, strict=True)]
        return notebook.table(repr(self)[1:-1], header, rows)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each step, whose last columns are the traces' own fields."""
        columns = [name for name in FoundStep.__annotations__ if name != "fields"]
        rows = (({name: getattr(step, name) for name in columns}, step.fields) for step in self)
        return notebook.with_fields(rows) if self.steps else notebook.with_fields([]).reindex(columns=columns)


@dataclass(frozen=True)
class _Listing:
    top: Count | None
    order: Order
    neighbours: Whole
    thinking_only: bool


def _numbers(names: str | Sequence[str], known: Sequence[str], kind: str) -> list[int]:
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in known:
            raise SSAEError(f"There is no {kind} {name!r}. The model's are: {', '.join(known) or 'none'}.")
    return sorted({known.index(name) for name in names})


def _likeness(texts: Sequence[str], inputs: Inputs, traces: Selection) -> Likeness:
    store = traces.store
    # The hosts come from the whole store, so that no filter changes what a text is taken to mean.
    examples = [hosted_rows(text, inputs, Selection.of(store)) for text in texts]
    if "move" not in examples[0].column_names:
        raise SSAEError(
            f"{flag('like')} needs the head that wrote {store.folder}, and the model no longer has it."
        )
    return Likeness(store, examples)


@dataclass(frozen=True)
class _Query:
    events: Events
    moves: Sequence[int] = ()
    """Places in `events.moves`, of which a step must have one."""
    marks: Sequence[int] = ()
    """Places in `events.marks`, of which a step must have all."""
    feature: int | None = None
    likeness: Likeness | None = None

    def scores(self, table: pa.Table) -> np.ndarray:
        """[rows]: 0 for a step that does not match."""
        strengths, scores = self.events.strengths(table), np.ones(len(table))
        of_moves, of_marks = np.hsplit(
            strengths[:, self.events.features :].toarray(), [len(self.events.moves)]
        )
        if self.moves:
            scores *= of_moves[:, list(self.moves)].sum(1)
        scores *= of_marks[:, list(self.marks)].prod(1)
        if self.feature is not None:
            scores = (scores > 0) * strengths[:, [self.feature]].toarray()[:, 0]
        return (scores > 0) * self.likeness(table) if self.likeness else scores


def _matches(traces: Selection, query: _Query, thinking_only: bool) -> tuple[np.ndarray, int]:
    """A record of each matching step, in the order of the data, and how many steps were searched."""
    found, searched = [], 0
    for batch in query.events.batches(traces, ["step"], thinking_only, "Searching"):
        scores = query.scores(batch.rows) * batch.counted
        searched += int(batch.counted.sum())
        rows = batch.rows.select(["trace", "step", "text"]).filter(scores > 0)
        columns = {
            "trace": rows["trace"].to_numpy(),
            "step": rows["step"].to_numpy(),
            "score": scores[scores > 0],
            "text": np.fromiter(map(hash, rows["text"].to_pylist()), np.int64),
        }
        kinds = [(name, column.dtype) for name, column in columns.items()]
        found.append(np.rec.fromarrays(list(columns.values()), dtype=kinds))
    return np.concatenate(found), searched


def _listed(matches: np.ndarray, listing: _Listing) -> np.ndarray:
    if listing.order == "random":
        matches = matches[np.random.default_rng(0).permutation(len(matches))]
    elif listing.order == "strongest":
        matches = matches[np.argsort(-matches["score"], kind="stable")]
        if listing.top and len(matches) > listing.top:  # Or one common phrase would fill the list.
            repeats = np.ones(len(matches), bool)
            repeats[np.unique(matches["text"], return_index=True)[1]] = False
            matches = matches[np.argsort(repeats, kind="stable")]
    return matches[: listing.top]


def _shared(row: pa.Table, likeness: Likeness, labels: CheckedLabels) -> tuple[SharedFeature, ...]:
    (stored,) = row.select(["features", "values", "norm"]).to_pylist()
    activations = dict(
        zip(stored["features"], np.multiply(stored["values"], stored["norm"]).tolist(), strict=True)
    )
    return tuple(
        SharedFeature(number, labels.label_at(number, activations[number]), activations[number], weight)
        for number, weight in likeness.drivers(row).items()
    )


def _described(
    traces: Selection, matches: np.ndarray, neighbours: int, likeness: Likeness | None, labels: CheckedLabels
) -> tuple[FoundStep, ...]:
    ranks, found = defaultdict(list), {}
    for rank, number in enumerate(matches["trace"].tolist()):
        ranks[number].append(rank)
    columns = ["trace", "trace_id", "question", "thinking", "move", "marks", "text"]
    whole = dict(traces.store.traces(ranks))
    for table in traces.store.tables(
        [*columns, "features", "values", "norm"] if likeness else columns, ranks
    ):
        numbers = table["trace"].to_numpy()
        for number in ranks.keys() & set(numbers.tolist()):
            of_trace = table.filter(numbers == number)
            rows = of_trace.to_pylist()
            texts = tuple(row["text"] for row in rows)
            for rank in ranks[number]:
                row = rows[step := int(matches["step"][rank])]
                found[rank] = FoundStep(
                    id=row["trace_id"],
                    trace=number,
                    step=step,
                    steps=len(rows),
                    thinking=row["thinking"],
                    move=row.get("move"),
                    marks=tuple(row.get("marks") or ()),
                    score=float(matches["score"][rank]),
                    text=row["text"],
                    before=texts[max(step - neighbours, 0) : step],
                    after=texts[step + 1 : step + 1 + neighbours],
                    question=row["question"],
                    drivers=_shared(of_trace[step : step + 1], likeness, labels) if likeness else (),
                    fields=whole[number].fields | whole[number].steps[step].metadata,
                )
    return tuple(found[rank] for rank in range(len(matches)))


def steps_like(
    traces: Selection, examples: list[pa.Table], labels: CheckedLabels, top: int = USUAL_TOP
) -> tuple[FoundStep, ...]:
    """The steps of `traces` that are most like some `examples`, each of which is the stored row of a step."""
    likeness = Likeness(traces.store, examples)
    matches, _ = _matches(traces, _Query(Events.of(traces.store), likeness=likeness), thinking_only=False)
    return _described(traces, _listed(matches, _Listing(top, "strongest", 1, False)), 1, likeness, labels)


def _warn_if_failing(labels: CheckedLabels, number: int) -> None:
    if (check := labels.check(number)) and not check.holds:
        log.warning(
            "The label of feature %d, “%s”, does not hold on these traces. Here it goes with %s.",
            number,
            check.label,
            ", ".join(f"“{word}”" for word in check.words) or "no word",
        )


@takes(Use)
def find(
    data: Data,
    model: "SSAE | PathLike | None" = None,
    *,
    move: str | Sequence[str] = (),
    mark: str | Sequence[str] = (),
    feature: int | str | None = None,
    like: str | Sequence[str] | None = None,
    where: Where = (),
    thinking_only: bool = False,
    top: int | None = None,
    order: Order = "strongest",
    neighbours: int = 1,
    marks: Marks = (),
    **settings: "Unpack[keywords.UseKeywords]",
) -> Found:
    """Find the steps that meet all that is given of `move`, `mark` and `feature`, or that are `like` others.

    Args:
        data: Files, traces, a store or a run.
        model: The model. A store or a run needs none, and for files it is `think-small` by default.
        move: A move, or several of which a step must have one.
        mark: A mark, or several of which a step must have all.
        feature: The number or the label of a feature that must be active. A concept must be strong.
        like: A step's text, or several. Steps are ranked by the features that they share with them.
        where: Conditions that the traces must meet, such as "domain=gsm8k".
        thinking_only: Leave out the steps of the write-up.
        top: How many steps to return. By default it is all of them, or 20 with `like`.
        order: "strongest" first, "random" for a fair sample, or as in the "data".
        neighbours: How many steps to give before and after each.
        marks: Marks from `ssae.teach`, their files, or folders of them. Those of a run are always used.
        settings: The other flags of `ssae find`, with underscores.
    """
    given = {"top": top, "order": order, "neighbours": neighbours, "thinking_only": thinking_only}
    use, listing = typed(settings | given, Use, _Listing)
    texts = [text.strip() for text in ([like] if isinstance(like, str) else like or ())]
    if not (move or mark or texts or feature is not None):
        raise SSAEError(
            f"Say what to find, with {flag('move')}, {flag('mark')}, {flag('feature')} or {flag('like')}."
        )
    if texts and (not all(texts) or order != "strongest"):
        raise SSAEError(
            f"{flag('like')} needs the text of a step. It ranks the steps, so it takes no other "
            f"{flag('order')}."
        )
    conditions, needs_head = conditions_of(where), move or mark or like
    inputs = (
        open_moves(data, model, use) if needs_head else Inputs.open(data, model, use, bundled.THINKING_MODEL)
    )
    inputs = inputs.marked(marks)
    known_moves, known_marks = inputs.names
    wanted = _numbers(move, known_moves, "move"), _numbers(mark, known_marks, "mark")
    number = None if feature is None else inputs.feature_number(feature)
    traces = selected(inputs, conditions)
    likeness = _likeness(texts, inputs, traces) if texts else None
    reads_features = number is not None or bool(texts)
    explanation = inputs.explanation() if reads_features else None
    labels = CheckedLabels.on(explanation, traces)
    events = Events.of(traces.store, with_features=reads_features).as_named_by(explanation)
    query = _Query(events, *wanted, number, likeness)
    matches, searched = _matches(traces, query, thinking_only)
    chosen = _listed(matches, replace(listing, top=top or USUAL_TOP) if texts else listing)
    found = Found(_described(traces, chosen, neighbours, likeness, labels), len(matches), searched)
    if number is None:
        return found
    _warn_if_failing(labels, number)
    level = explanation[number].level if explanation else 0.0
    return replace(found, feature=number, label=labels.label(number), level=level)
