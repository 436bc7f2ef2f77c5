"""`ssae stats`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro import conf

import ssae
from ssae.cli.command import Settings, ThinkingCommand, WithMarks
from ssae.cli.printing import one_line, show_json, show_notes, show_table, show_text

if TYPE_CHECKING:
    from ssae.analysis.corrections import AuditResult
    from ssae.analysis.stats_tables import Share, Statistics
    from ssae.resampling import Estimate

_RUNS = 5
_LEAST_TIMED = 100
"""A mark of fewer steps has too few in a tenth of the thinking for its share there to mean much."""
_CURVES_IN_A_TABLE = 8
_CURVE_TABLES = {
    "Moves, as shares of thinking steps": ("move",),
    "Marks, as shares of thinking steps": ("mark",),
    "Traces": ("outcome", "length"),
}


class StatsCommand(ThinkingCommand, WithMarks):
    """Count each move, where it falls and what follows it, and the thinking after the first answer."""

    example = "traces.jsonl --by model --plot moves.svg"
    everyday = "data model by where plot marks json"

    by: Annotated[tuple[str, ...] | None, conf.arg(metavar="FIELD [FIELD]")] = None
    """Count apart by one or two fields: correct, or any that the data has. One of numbers gives trends."""
    plot: Annotated[Path | None, conf.arg(metavar="FILE")] = None
    """Draw the shares, timing and transitions, or else the trends, in this SVG, PDF or PNG file."""


def _cell(estimate: "Estimate | None", spec: str = ".0%") -> str | None:
    """An interval of no width, as a length has in one question, is left out."""
    if estimate is None:
        return None
    return format(estimate if estimate.low < estimate.high else estimate.value, spec)


def _star(share: "Share") -> str:
    return " *" if share.uncorrected else ""


def audit_cells(result: "AuditResult") -> dict[str, object]:
    return {
        "move or mark": result.name,
        "in": result.group,
        "labels": result.audited,
        "by": result.labeller,
        "precision": _cell(result.precision),
        "recall": _cell(result.recall),
    }


def _show_corrected(statistics: "Statistics") -> None:
    rows = [
        {
            "move or mark": share.name,
            "in": share.group,
            "part": share.part,
            "share of steps": _cell(share.steps, ".1%"),
            "uncorrected": _cell(share.uncorrected, ".1%"),
        }
        for share in sorted(statistics.shares, key=lambda share: share.name)
        if share.uncorrected and share.part in ("thinking", "write-up", "cut off", "looping")
    ]
    show_table(
        rows, "Corrected by an audit. Elsewhere such shares have a *; timing and trends are never corrected."
    )
    show_table(list(map(audit_cells, statistics.audits)), "The audits")


def _show_overview(statistics: "Statistics") -> None:
    answers, columns = {row.group: row for row in statistics.answers}, {}
    for row in statistics.traces:
        column: dict[str, object] = {
            "traces": row.traces,
            "questions": row.questions,
            "steps": row.steps,
            "unfamiliar steps, left out": row.unfamiliar or None,
            "tool calls in a trace": _cell(row.calls, ".1f"),
            "traces that mark no thinking": row.unmarked or None,
            "cut off": f"{row.cut_off}, {_cell(row.cut_off_share)}",
            "looping": f"{row.looping}, {_cell(row.looping_share)}",
            "right": _cell(row.correct),
            "says it cannot be answered": _cell(row.declined),
            "tokens of thinking": _cell(row.thinking_tokens, ".0f"),
            "tokens of write-up": _cell(row.write_up_tokens, ".0f"),
        }
        answer = answers.get(row.group)
        columns[row.group] = column | {
            "first answer found in": answer and f"{answer.found} of {answer.traces} finished",
            "its mean place in the thinking": answer and _cell(answer.place),
            "steps of thinking after it": answer and _cell(answer.steps_after, ".0f"),
            "tokens of thinking after it": answer and _cell(answer.tokens_after, ".0f"),
            "their share of all thinking": answer and _cell(answer.share_after),
            "of those, in steps that check": answer and _cell(answer.checking_after),
        }
    names = [
        name for name in next(iter(columns.values())) if any(c[name] is not None for c in columns.values())
    ]
    show_table(
        [{" ": name} | {group: column[name] for group, column in columns.items()} for name in names], "Traces"
    )


def _show_around_calls(shares: "list[Share]", moves: tuple[str, ...], of: str) -> None:
    by_name: dict[str, dict[str, object]] = {row.name: {"move or mark": row.name} for row in shares}
    steps = Counter[str]()
    for row in shares:
        by_name[row.name][row.part] = f"{_cell(row.steps)}{_star(row)}"
        steps[row.part] += row.count if row.name in moves else 0
    if shares:
        show_table(
            [*by_name.values(), {"move or mark": "steps", **steps}], f"Steps beside calls and turns{of}"
        )


def _share_cells(share: "Share") -> dict[str, object]:
    if share.part != "thinking":
        return {share.part: f"{share.steps.value:.1%}{_star(share)}"}
    return {
        "thinking steps": f"{_cell(share.steps, '.1%')}{_star(share)}",
        "tokens": f"{_cell(share.tokens, '.1%')}{_star(share)}",
        "mean place": share.place and f"{share.place.value:.0%}",
    }


def _show_group(statistics: "Statistics", group: str) -> None:
    from ssae.analysis.tallies import AROUND_CALLS

    of = one_line(f", {statistics.by} = {group}") if statistics.by else ""
    shares = [row for row in statistics.shares if row.group == group]
    for kind, names in (("move", statistics.moves), ("mark", statistics.marks)):
        by_name: dict[str, dict[str, object]] = {}
        for row in (row for row in shares if row.name in names and row.part not in AROUND_CALLS):
            by_name.setdefault(row.name, {kind: row.name}).update(_share_cells(row))
        show_table(list(by_name.values()), f"{kind.capitalize()}s, as shares of steps{of}")
    _show_around_calls([row for row in shares if row.part in AROUND_CALLS], statistics.moves, of)

    common = {row.name for row in shares if row.part == "thinking" and row.count >= _LEAST_TIMED}
    timing: dict[str, dict[str, object]] = {}
    for tenth in statistics.timing:
        if tenth.group == group and (tenth.name in statistics.moves or tenth.name in common):
            cells = timing.setdefault(tenth.name, {" ": tenth.name})
            cells[f"{10 * tenth.tenth}%-"] = f"{tenth.steps.value:.0%}"
    show_table(list(timing.values()), f"Moves and common marks in each tenth of the thinking{of}")

    following: dict[str, dict[str, object]] = {}
    for pair in (row for row in statistics.transitions if row.group == group):
        following.setdefault(pair.move, {"this move": pair.move})[pair.next] = f"{pair.share.value:.0%}"
    show_table(list(following.values()), f"The next move{of}")

    runs = [row for row in statistics.runs if row.group == group][:_RUNS]
    rows = [
        {"moves": " > ".join(run.moves), "count": run.count, "share": _cell(run.share, ".1%")} for run in runs
    ]
    show_table(rows, f"Common runs{of}")


def _show_trends(statistics: "Statistics") -> None:
    def spec(kind: str) -> str:
        return ".0f" if kind == "length" else ".1%"

    along, all_series = statistics.along, list(dict.fromkeys(point.series for point in statistics.curves))
    for series in all_series:
        of = f", {series}" if len(all_series) > 1 else ""
        points = [point for point in statistics.curves if point.series == series]
        trends = [trend for trend in statistics.trends if trend.series == series]
        for title, kinds in _CURVE_TABLES.items():
            chosen = [point for point in points if point.kind in kinds]
            cells = {
                (point.at, point.name): format(point.estimate.value, spec(point.kind)) for point in chosen
            }
            places, names = sorted({at for at, _ in cells}), list(dict.fromkeys(name for _, name in cells))
            for start in range(0, len(names), _CURVES_IN_A_TABLE):
                some = names[start : start + _CURVES_IN_A_TABLE]
                table = [{str(along): f"{at:.15g}"} | {n: cells.get((at, n)) for n in some} for at in places]
                show_table(table, None if start else one_line(f"{title}, by {along}{of}"))
        rows = [
            {
                " ": trend.name,
                "first": _cell(trend.first, spec(trend.kind)),
                "last": _cell(trend.last, spec(trend.kind)),
                "change": trend.change or "none shown",
                "q": f"{trend.q:.1g}",
            }
            for trend in sorted(trends, key=lambda trend: trend.change is None)
        ]
        show_table(rows, one_line(f"Trends along {along}{of}, at a false discovery rate of 0.05"))


def main(command: StatsCommand, settings: Settings) -> None:
    statistics = ssae.stats(**settings)
    if command.json:
        return show_json(asdict(statistics))
    show_text("Brackets hold 95% intervals, over questions. --json has one for every figure.")
    show_notes(statistics.notes)
    _show_corrected(statistics)
    if statistics.curves:
        _show_trends(statistics)
        if lacking := sum(
            row.traces for row in statistics.traces if row.fields[str(statistics.along)] is None
        ):
            show_text(one_line(f"Traces that have no {statistics.along}, and are left out: {lacking}."))
        return show_text("\n--json also has the timing, the transitions and the first answers of each group.")
    _show_overview(statistics)
    for counts in statistics.traces:
        _show_group(statistics, counts.group)
