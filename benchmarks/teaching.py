"""How well and how fast a mark is taught, on a store of the labelled traces of thinking/moves.jsonl.

python benchmarks/teaching.py STORE [--seeds 2] [--inputs code words vector]
python benchmarks/teaching.py STORE --speed

Each fine mark starts from five true steps of half the traces. In ten rounds, the ten steps that are asked
about get their labels. It is scored on the other half, both ways round. The design was chosen on the marks
in `CHOSEN_ON`. The baselines get the same regularisation, unlabelled sample and way of asking.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score

import ssae
from measuring import cost_of
from ssae.moves.teaching.learning import THRESHOLD, picks
from ssae.moves.teaching.mark import Mark
from ssae.moves.teaching.mark_file import MarkFile
from ssae.moves.teaching.session import LabelVerdict
from ssae.moves.teaching.steps import LoadedSteps
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.store.marks import MarkRecord
from ssae.store.parts import Shard, write_part
from ssae.store.schema import NESTED, vectors_in, with_columns
from ssae.store.selection import Selection

CHOSEN_ON = ["admits_error", "assumes", "flawed_question", "other_reading", "recaps", "tries_example"]
OTHERS = ["approximates", "confused", "missing_information", "real_world", "second_method", "visualises"]
EXAMPLES, ROUNDS, PER_ROUND = 5, 10, 10


def taught(
    inputs: Inputs, steps: LoadedSteps, truth: np.ndarray, first: np.ndarray, test: Any
) -> Iterator[Any]:
    """The probabilities of the `test` steps, after the examples and after the rounds."""
    record = MarkRecord("new", inputs.identity, threshold=THRESHOLD)
    mark = Mark(MarkFile(record, None), inputs, steps.traces, is_filtered=True, keep_worse=False)
    mark.steps = steps
    mark.take([LabelVerdict(steps.ask(row), True) for row in first.tolist()])
    yield mark.record.probabilities(test)
    for _ in range(ROUNDS):
        mark.take(
            [
                LabelVerdict(ask, bool(truth[steps.row(ask.trace_id, ask.step)]))
                for ask in mark.asks(PER_ROUND)
            ]
        )
    yield mark.record.probabilities(test)


def baseline(
    matrix: Any, steps: LoadedSteps, truth: np.ndarray, first: np.ndarray, test: Any
) -> Iterator[Any]:
    known, sample = first.tolist(), np.random.default_rng(0).permutation(len(truth))[:1000]
    regression = LogisticRegression(C=4, warm_start=True, tol=1e-3)
    for number in range(ROUNDS + 1):
        unlabelled = np.setdiff1d(sample, known)
        labels = np.append(truth[known], np.zeros(len(unlabelled), bool))
        weights = np.append(1 + truth[known], np.full(len(unlabelled), 0.1))
        regression.fit(matrix[np.append(known, unlabelled)], labels, weights)
        if number in (0, ROUNDS):
            yield regression.predict_proba(test)[:, 1]
        known += picks(steps, regression.decision_function(matrix), THRESHOLD, known, PER_ROUND)


def quality(folder: Path, seeds: int, kinds: list[str]) -> None:
    inputs = Inputs.open(folder, None, Use())
    traces = Selection.of(inputs.store)
    table = inputs.store.table(["text", "vector", "step_metadata"])
    labels = [json.loads(text) for text in table["step_metadata"].to_pylist()]
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)
    matrices = {"words": words.fit_transform(table["text"].to_pylist()), "vector": vectors_in(table)}
    # The traces of one question stay on one side.
    in_first = np.unique(traces.hashes, return_inverse=True)[1] % 2 == 0
    halves = [LoadedSteps(traces.where(side), None) for side in (in_first, ~in_first)]
    sides = [np.repeat(side, traces.lengths) for side in (in_first, ~in_first)]
    figures = defaultdict(list)
    for number, name in enumerate(CHOSEN_ON + OTHERS):
        truth = np.array([label[name] for label in labels])
        for steps, other, side in zip(halves, halves[::-1], sides, strict=True):
            for seed in range(seeds):
                first = np.random.default_rng([number, seed]).permutation(np.flatnonzero(truth[side]))[
                    :EXAMPLES
                ]
                for kind in kinds:
                    matrix = matrices.get(kind)
                    early, late = (
                        taught(inputs, steps, truth[side], first, other.table)
                        if matrix is None
                        else baseline(matrix[side], steps, truth[side], first, matrix[~side])
                    )
                    precisions = [average_precision_score(truth[~side], each) for each in (early, late)]
                    marked = late >= THRESHOLD
                    ratio = marked.sum() / truth[~side].sum()
                    figures[kind, name].append([*precisions, f1_score(truth[~side], marked), ratio])
    print("Average precision from 5 examples and after 100 more labels; then F1, and marked over true steps")
    groups = {name: [name] for name in CHOSEN_ON + OTHERS}
    groups |= {"six chosen on": CHOSEN_ON, "six others": OTHERS, "all twelve": CHOSEN_ON + OTHERS}
    print(" " * 20 + "".join(f"{kind:>27}" for kind in kinds))
    for title, names in groups.items():
        means = (np.mean([figures[kind, name] for name in names], (0, 1)) for kind in kinds)
        print(f"{title:20}" + "".join(f"{' '.join(f'{value:.3f}' for value in each):>27}" for each in means))


def repeated(store: ssae.CodeStore, folder: Path, steps: int) -> Path:
    """A store of at least `steps` steps, made of copies of the traces of `store`."""
    copies, tables = -(-steps // len(store)), list(store.tables())
    info = replace(store.info, traces=copies * store.info.traces, steps=copies * len(store), parts=copies)

    def renamed(rows: pa.Table, copy: int) -> pa.Table:
        ids = pa.array([f"{copy}-{each}" for each in rows["trace_id"].to_pylist()])
        return with_columns(rows, {"trace": pc.add(rows["trace"], copy * store.info.traces), "trace_id": ids})

    def copied(table: pa.Table, copy: int) -> pa.Table:
        nested = table[NESTED].combine_chunks()
        traces = (
            renamed(pa.Table.from_struct_array(nested.flatten()), copy).to_struct_array().combine_chunks()
        )
        return with_columns(renamed(table, copy), {NESTED: pa.ListArray.from_arrays(nested.offsets, traces)})

    folder.mkdir()
    for copy in range(copies):
        write_part(Shard().path(folder, copy), info, (copied(table, copy) for table in tables))
    return folder


def speed(folder: Path) -> None:
    """Times are of the processor. A round is ten steps out, their labels back, a fit, and a save."""
    with tempfile.TemporaryDirectory() as scratch:
        store, file = ssae.CodeStore(folder), Path(scratch) / "new.mark.json"
        large = repeated(store, Path(scratch) / "large", 100_000)
        started = time.process_time()
        mark = ssae.teach(large, "new", pattern="typo", out=file)
        print(f"Opening {len(mark.steps):,} steps, and the first fit: {time.process_time() - started:.2f} s")
        started = time.process_time()
        for _ in range(ROUNDS):
            asked = mark.to_label(PER_ROUND)
            mark.add_labels(asked.assign(label=asked["text"].str.contains("typo")))
        print(f"A round: {(time.process_time() - started) / ROUNDS:.2f} s")
        huge = repeated(store, Path(scratch) / "huge", 1_000_000)
        program = (
            f"import ssae, time; mark = ssae.teach({str(large)!r}, 'new', out={str(file)!r});"
            f"scores = mark.score({str(huge)!r});"
            "print(f'Scoring {len(scores):,} steps in a new process: {time.process_time():.1f} s')"
        )
        print(f"Its peak memory: {cost_of('-c', program).gigabytes:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("store", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--inputs", nargs="+", default=["code", "words", "vector"])
    parser.add_argument("--speed", action="store_true")
    args = parser.parse_args()
    if args.speed:
        speed(args.store)
    else:
        quality(args.store, args.seeds, args.inputs)
