"""How often the interval of an audited rate covers the true one, and how wide it is.

python benchmarks/audits.py STORE [--audits 200] [--labels 200]

STORE is what `ssae annotate thinking/moves.jsonl -o STORE` wrote. Each of its twelve fine marks is taught on
the smaller split, from 5 true steps and 100 more labels, with no help from the head. The other split is
then audited again and again, with the file's labels as the truth. Before each audit its questions are drawn
anew, with replacement, so an interval has to cover the choice of questions too. "fixed" draws none anew.
The difference is that between maths and the other domains.

The baselines use as many labels and no classifier: the audit's own labels with their weights, and a uniform
sample with Wilson's interval, which takes its steps to be independent.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import binomtest

import ssae
from ssae import auditing, resampling
from ssae.analysis.corrections import LEAST_AUDITED
from ssae.auditing import AuditSample
from ssae.moves.teaching.audit import priority_sample
from ssae.resampling import Estimate
from ssae.store.audits import sampling_sizes
from ssae.store.tables import CodeStore

MARKS = (
    *("admits_error", "approximates", "assumes", "confused", "flawed_question", "missing_information"),
    *("other_reading", "real_world", "recaps", "second_method", "tries_example", "visualises"),
)
FIELDS = ("model", "domain")
LEAST_GROUP = 0.1
"""Groups with less than this share of the steps seldom get enough labels to be corrected."""


def read_steps(store: CodeStore) -> pd.DataFrame:
    steps = store.table(["trace", "trace_id", "step", "question", "move", "step_metadata"]).to_pandas()
    labels = pd.DataFrame(map(json.loads, steps.step_metadata))[list(MARKS)]
    fields = store.trace_table(["trace", "split", *FIELDS]).to_pandas().set_index("trace")
    steps = steps.join(labels).join(fields, on="trace")
    return steps.assign(teaches=steps.split == "test")


def taught(store: CodeStore, steps: pd.DataFrame, name: str) -> pd.DataFrame:
    """The steps of the other questions, with their truth and what a newly taught mark says of them."""
    known = steps[steps.teaches][["trace_id", "step", name]].rename(columns={name: "label"})
    first = known[known.label].sample(5, random_state=0)
    mark = ssae.teach(store, f"my {name}", labels=first, where="split=test")
    for _ in range(10):
        mark.add_labels(mark.to_label(10)[["trace_id", "step"]].merge(known))
    scores = mark.score(store)
    scored = steps.assign(truth=steps[name], probability=scores.probability, flagged=scores.marked)
    return scored[~steps.teaches & steps.move.notna()]


def rates(
    question: np.ndarray, flagged: np.ndarray, truth: np.ndarray, inclusion: np.ndarray
) -> dict[str, Estimate]:
    """Each argument has an entry for each step of a group. `inclusion` is 0 where it was not audited."""
    row, audited = np.unique(question, return_inverse=True)[1], inclusion > 0
    steps, counts = np.bincount(row).astype(float), np.bincount(row, flagged)
    sample = AuditSample(row, flagged, truth, inclusion, np.ones(len(row))).where(audited)
    alone = sample._replace(flagged=np.zeros(audited.sum(), bool))
    return {
        "corrected": auditing.corrected_rate(counts, steps, sample),
        "uncorrected": resampling.estimate(resampling.ratio(counts, steps, is_share=True)),
        "same labels alone": auditing.corrected_rate(0 * counts, steps, alone),
    }


def difference(
    question: np.ndarray, in_a: np.ndarray, flagged: np.ndarray, truth: np.ndarray, inclusion: np.ndarray
) -> Estimate:
    """As `compare` gives it, between the steps that are `in_a` and the others."""
    corrections, steps = [], []
    for inside in (in_a, ~in_a):
        row = np.unique(question[inside], return_inverse=True)[1]
        sample = AuditSample(row, flagged[inside], truth[inside], inclusion[inside], np.ones(len(row)))
        steps.append(np.bincount(row).astype(float))
        counts = np.bincount(row, sample.flagged)
        corrections.append(auditing.correction(counts, steps[-1], sample.where(sample.inclusion > 0)))
    a, b = corrections
    events = sparse.csc_array(np.concatenate([a.events, b.events])[:, None])
    first = np.repeat([True, False], list(map(len, steps)))
    gaps = resampling.rate_differences(np.arange(len(first)), events, np.concatenate(steps), first, ~first)
    gaps = auditing.widened(gaps, *np.array([a.margins_against(b)]).T)
    return Estimate((gaps.first - gaps.second)[0], gaps.low[0], gaps.high[0])


def simulate(steps: pd.DataFrame, audits: int, labels: int) -> Iterator[tuple[str, str, bool, float]]:
    """For each audit, figure and method: whether its interval covers the truth, and its width."""
    random = np.random.default_rng(0)
    truth, flagged, probability = (steps[name].to_numpy() for name in ("truth", "flagged", "probability"))
    by_question = list(steps.groupby("question").indices.values())
    groups = [("overall", np.ones(len(steps), bool))] + [
        (f"by {field}", inside)
        for field in FIELDS
        for value in steps[field].unique()
        if (inside := (steps[field] == value).to_numpy()).mean() >= LEAST_GROUP
    ]
    hits, is_maths = (truth & flagged).sum(), (steps.domain == "maths").to_numpy()
    for number in range(2 * audits):
        is_fixed = number >= audits
        drawn = by_question
        if not is_fixed:
            drawn = [by_question[at] for at in random.integers(len(drawn), size=len(drawn))]
        rows, question = np.concatenate(drawn), np.repeat(range(len(drawn)), list(map(len, drawn)))
        chosen, inclusions = priority_sample(sampling_sizes(probability[rows]), labels, number)
        inclusion = np.bincount(chosen, inclusions, len(rows))
        uniform = rows[random.choice(len(rows), labels, replace=False)]
        found = []
        if (in_maths := is_maths[rows]).any() and not in_maths.all():
            gap = difference(question, in_maths, flagged[rows], truth[rows], inclusion)
            found.append(("difference", "corrected", gap, truth[is_maths].mean() - truth[~is_maths].mean()))
        for figure, inside in groups:
            within, true = inside[rows], truth[inside].mean()
            if np.count_nonzero(inclusion[within]) < LEAST_AUDITED:
                continue
            own = rows[within]
            estimates = rates(question[within], flagged[own], truth[own], inclusion[within])
            if len(met := truth[uniform[inside[uniform]]]):
                wilson = binomtest(met.sum(), len(met), float(met.mean())).proportion_ci(method="wilson")
                estimates["uniform labels alone"] = Estimate(met.mean(), *wilson)
            found += [(figure, method, estimate, true) for method, estimate in estimates.items()]
        precision, recall = auditing.accuracy(flagged[rows], chosen, truth[rows[chosen]], inclusions)
        found.append(("precision", "corrected", precision, hits / max(flagged.sum(), 1)))
        found.append(("recall", "corrected", recall, hits / truth.sum()))
        for figure, method, estimate, true in found:
            if estimate is not None:
                covers = estimate.low - 1e-12 <= true <= estimate.high + 1e-12
                yield f"{figure}, fixed" if is_fixed else figure, method, covers, estimate.high - estimate.low


def report(scored: dict[str, pd.DataFrame], audits: int, labels: int) -> None:
    rows = [(name, *row) for name, steps in scored.items() for row in simulate(steps, audits, labels)]
    results = pd.DataFrame(rows, columns=["mark", "figure", "method", "coverage", "width"])
    by_mark = results.groupby(["figure", "method", "mark"]).mean()
    summary = by_mark.groupby(["figure", "method"]).agg(
        coverage=("coverage", "mean"), of_worst_mark=("coverage", "min"), width=("width", "mean")
    )
    print(summary.round(3).to_string(), end="\n\n")
    true = pd.Series({name: steps.truth.mean() for name, steps in scored.items()})
    overall = by_mark.loc["overall"].unstack("method")
    print(overall.width.assign(true_rate=true, coverage=overall.coverage.corrected).round(3).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--audits", type=int, default=200)
    parser.add_argument("--labels", type=int, default=200)
    args = parser.parse_args()
    store = CodeStore(args.store)
    steps = read_steps(store)
    report({name: taught(store, steps, name) for name in MARKS}, args.audits, args.labels)


if __name__ == "__main__":
    main()
