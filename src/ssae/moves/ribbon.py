"""The ribbon: a trace's moves as one strip. The explorer and notebooks draw it from these records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, cycle, groupby, pairwise

from markupsafe import Markup

from ssae.moves.meanings import BROAD_MARK_MEANINGS, FINE_MARK_MEANINGS, MOVE_MEANINGS, WIDER_VERIFY
from ssae.store.first_answer import first_answer
from ssae.store.settled import flips_in, settled_step_in
from ssae.traces import Trace
from ssae.traces.steps.endings import looping_steps

# All are light enough to carry a dark letter. Work is blue, and what interrupts it stands out.
_COLOURS = {
    "read": "#b8bfc9",
    "analyze": "#a5d8f7",
    "plan": "#b79cf0",
    "implement": "#5a9be0",
    "explore": "#f59e2b",
    "verify": "#3dbe8b",
    "monitor": "#f3e35b",
    "answer": "#f26d7d",
}
_GOLDEN_ANGLE = 137.5  # Hues that lie this many degrees apart do not come back to each other.
_SHAPES = (
    "M-4 -4H4L0 4z",
    "M0 -4.5L4.5 0L0 4.5L-4.5 0z",
    "M-3 -3H3V3H-3z",
    "M-4 4H4L0 -4z",
    "M-4 -1H-1V-4H1V-1H4V1H1V4H-1V1H-4z",
    "M-3 -4L4 0L-3 4z",
    "M-4 -4H4L-4 4H4z",
)
_DOT = "M-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0 -5 0z"


@dataclass(frozen=True)
class MoveStyle:
    name: str
    colour: str
    letter: str
    """It names the move where the colour cannot be told."""
    meaning: str | None


@dataclass(frozen=True)
class MarkStyle:
    name: str
    shape: str
    """An SVG path around the origin."""
    row: int
    """Its row above the strip. The fine marks are many and rare, so they share the last row and a shape."""
    is_fine: bool
    meaning: str | None


@dataclass(frozen=True)
class Legend:
    """How a model's moves and marks are drawn."""

    moves: tuple[MoveStyle, ...]
    marks: tuple[MarkStyle, ...]

    @staticmethod
    def of(moves: Sequence[str], marks: Sequence[str], taught: Mapping[str, str] | None = None) -> "Legend":
        """The usual moves always have the same colours. A user's own take those that are left.

        `taught` has the description of each mark that the user taught.
        """
        meanings = MOVE_MEANINGS if "checking" in marks else MOVE_MEANINGS | {"verify": WIDER_VERIFY}
        spare = [colour for name, colour in _COLOURS.items() if name not in moves]
        spare += [f"hsl({n * _GOLDEN_ANGLE % 360:.0f}, 60%, 70%)" for n in range(len(moves))]
        styles: list[MoveStyle] = []
        for name in moves:
            taken = {style.letter for style in styles}
            letters = ("=" if name == "answer" else "") + "".join(filter(str.isalnum, name.upper()))
            letter = next((one for one in letters if one not in taken), None)
            letter = letter or next(str(n) for n in count() if str(n) not in taken)
            styles.append(MoveStyle(name, _COLOURS.get(name) or spare.pop(0), letter, meanings.get(name)))
        return Legend(tuple(styles), tuple(_mark_styles(marks, taught or {})))

    @property
    def mark_rows(self) -> int:
        return len({mark.row for mark in self.marks})


def _mark_styles(marks: Sequence[str], taught: Mapping[str, str]) -> Iterator[MarkStyle]:
    with_row = [name for name in marks if name in taught or name not in FINE_MARK_MEANINGS]
    shapes = dict(zip(with_row, cycle(_SHAPES)))
    for name in marks:
        meaning = taught.get(name) or BROAD_MARK_MEANINGS.get(name) or FINE_MARK_MEANINGS.get(name)
        if name in with_row:
            yield MarkStyle(name, shapes[name], with_row.index(name), False, meaning)
        else:
            yield MarkStyle(name, _DOT, len(with_row), True, meaning)


@dataclass(frozen=True)
class Ribbon:
    """The shape of one trace."""

    moves: list[int]
    """Each step's move, as its place in the legend; -1 for a tool call, or an unfamiliar or empty step."""
    marks: list[list[int]]
    """For each mark of the legend, the steps that carry it."""
    answer: int | None
    """The step in which the final answer first appears."""
    thinking: int | None
    """The first step of the write-up, if thinking came before it. A run thinks on and off, and has none."""
    loop: tuple[int, int] | None
    """The first step of a loop, and the step after its last."""
    calls: list[int]
    """The steps that are tool calls."""
    turns: list[int]
    """The first step of each turn after the first."""
    unfamiliar: list[int]
    """The steps that got no move because they are unlike those that the model learned from."""
    settled: int | None = None
    """From `settle`: the step after which the forced answer no longer changes, or -1 if it never does."""
    flips: list[int] = field(default_factory=list)
    """The steps after which the forced answer is a new one."""

    @staticmethod
    def of(
        trace: Trace, moves: Sequence[str | None], marks: Sequence[Sequence[str]], legend: Legend
    ) -> "Ribbon":
        """`moves` and `marks` have an entry for each step of `trace`."""
        places = {move.name: place for place, move in enumerate(legend.moves)}
        thinking = max((n + 1 for n, step in enumerate(trace.steps) if step.thinking), default=None)
        last_step = range(len(trace.steps))[-1:]  # Where a text that ends in repeated characters loops.
        loop = (looping_steps(trace.steps) or last_step) if trace.loops else None
        has_prose = [step.kind != "call" and bool(step.text.strip()) for step in trace.steps]
        return Ribbon(
            moves=[-1 if move is None else places[move] for move in moves],
            marks=[[n for n, names in enumerate(marks) if mark.name in names] for mark in legend.marks],
            answer=first_answer(trace, moves, marks),
            thinking=None if thinking == len(trace.steps) or trace.is_run else thinking,
            loop=(loop.start, loop.stop) if loop else None,
            calls=[n for n, step in enumerate(trace.steps) if step.kind == "call"],
            turns=[n for n, (before, step) in enumerate(pairwise(trace.steps), 1) if step.turn > before.turn],
            unfamiliar=[n for n, move in enumerate(moves) if move is None and has_prose[n]],
            settled=settled_step_in(trace),
            flips=flips_in(trace),
        )


_WIDTH, _STRIP, _MARK_ROW, _TEXT_ROW, _LETTER = 900, 26, 10, 15, 6.2  # Pixels.
_RECT = Markup('<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}"><title>{}</title></rect>')
_TEXT = Markup('<text x="{:.1f}" y="{}" text-anchor="{}" fill="{}">{}</text>')
_SHAPE = Markup('<path d="{}" transform="translate({:.1f} {})"><title>{}</title></path>')
_LINE = Markup('<path d="M{:.1f} {}V{}" stroke="currentColor" stroke-dasharray="{}"/>')
_FLIP = "M0 0l3.5 6h-7z"
_DARK_INK = "#1b1f24"


def _strip(ribbon: Ribbon, legend: Legend, top: int) -> Iterator[Markup]:
    cell, start, below = _WIDTH / max(len(ribbon.moves), 1), 0, top + _STRIP + _TEXT_ROW
    for move, steps in groupby(ribbon.moves):
        length = len(list(steps))
        if move >= 0:
            style, x, width = legend.moves[move], start * cell, length * cell
            yield _RECT.format(x, top, width, _STRIP, style.colour, f"{style.name}, from step {start}")
            if width > _LETTER + 2:
                yield _TEXT.format(x + width / 2, top + 17, "middle", _DARK_INK, style.letter)
        start += length
    for step in ribbon.calls:
        yield _RECT.format(step * cell, top + _STRIP // 3, cell, _STRIP // 3, "currentColor", "tool call")
    for step in ribbon.unfamiliar:
        yield _RECT.format(step * cell, top + _STRIP - 3, cell, 3, "currentColor", "unfamiliar")
    for mark, marked in zip(legend.marks, ribbon.marks, strict=True):
        y = _TEXT_ROW + _MARK_ROW * mark.row + 5
        yield from (_SHAPE.format(mark.shape, (step + 0.5) * cell, y, mark.name) for step in marked)

    def landmark(x: float, y: int, name: str, dashes: str) -> Markup:
        at, anchor = (x + 3, "start") if x + _LETTER * len(name) < _WIDTH else (x - 3, "end")
        line = _LINE.format(x, min(y - 10, top), max(y, top + _STRIP), dashes)
        return line + _TEXT.format(at, y, anchor, "currentColor", name)

    if ribbon.answer is not None:
        yield landmark((ribbon.answer + 0.5) * cell, _TEXT_ROW - 4, "answer first appears", "none")
    for step in ribbon.flips:
        yield _SHAPE.format(_FLIP, (step + 1) * cell, top + _STRIP, "the forced answer changes")
    if ribbon.settled is not None:
        yield landmark((ribbon.settled + 1) * cell, below + _TEXT_ROW, "answer settled", "none")
    if ribbon.thinking is not None:
        yield landmark(ribbon.thinking * cell, below, "thinking ends", "3 2")
    if ribbon.loop:
        first, stop = ribbon.loop
        yield _RECT.format(first * cell, top + _STRIP + 1, (stop - first) * cell, 3, "currentColor", "loop")
        yield landmark(first * cell, below, "loop", "none")


def ribbon_html(ribbon: Ribbon, legend: Legend) -> Markup:
    """The ribbon and its legend for a notebook, which runs no script of ours."""
    top = _TEXT_ROW + _MARK_ROW * legend.mark_rows + 2
    drawing = Markup(
        '<svg viewBox="{}" width="{}" style="max-width: 100%" fill="currentColor" font-size="11">{}</svg>'
    )
    move_key = Markup(
        '<span style="background: {0.colour}; color: {1}; padding: 0 .3em">{0.letter}</span> {0.name}'
    )
    keys = [move_key.format(move, _DARK_INK) for move in legend.moves]
    for mark, marked in zip(legend.marks, ribbon.marks, strict=True):
        if marked or not mark.is_fine:
            shape = _SHAPE.format(mark.shape, 0, 0, mark.meaning or mark.name)
            keys.append(drawing.format("-5 -5 10 10", 10, shape) + " " + mark.name)
    box = f"0 0 {_WIDTH} {top + _STRIP + _TEXT_ROW * (1 if ribbon.settled is None else 2) + 4}"
    strip = drawing.format(box, _WIDTH, Markup().join(_strip(ribbon, legend, top)))
    return strip + Markup("<p>{}</p>").format(Markup(" &ensp;").join(keys))
