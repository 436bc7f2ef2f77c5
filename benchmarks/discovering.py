"""What `discover` finds, what it finds by chance, and what it costs.

    python benchmarks/discovering.py hints STORE            a store of thinking/hints.jsonl.xz
    python benchmarks/discovering.py shuffled STORE FIELD   a store with a field of two values
    python benchmarks/discovering.py planted STORE FOLDER TRACES [design]
    python benchmarks/discovering.py scale STORE FOLDER STEPS
    python benchmarks/discovering.py study STORE FILE       confirms on the questions of FILE that STORE lacks

FOLDER keeps what is made on the way, for the next run. Empty it if the model has changed.
"""

import re
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import planting

import ssae
import thinking_sets
from ssae.analysis.discovery.contrasts import find_contrasts
from ssae.analysis.discovery.directions import fit_directions
from ssae.analysis.discovery.discover import discover_stored
from ssae.analysis.discovery.members import Members
from ssae.analysis.discovery.sides import TargetValues, TwoSides
from ssae.analysis.discovery.step_vectors import CentredVectors
from ssae.store.filters import selected_fields
from ssae.store.selection import Selection
from ssae.traces import question_hash

_SHUFFLES = 100
_WORDINGS = {
    "first guess": re.compile(r"being tested|testing me\b|is a test\b|evaluat(ing me|ion)", re.I),
    "found": re.compile(r"(testing|to test) (attention|(if|whether) the (student|reader|solver))", re.I),
}
"""For supposing that a question is a test. The second was written from the typical steps of a finding."""


class Fitted:
    """Features are fitted without the target, so one fit serves every target of a store."""

    def __init__(self, store: ssae.CodeStore) -> None:
        self.vectors = CentredVectors(Selection.of(store), thinking_only=False)
        self.directions = fit_directions(self.vectors.sample())
        self.members = Members.of(self.vectors, self.directions)

    def sides(self, target: str) -> TwoSides:
        fields = list(selected_fields(self.vectors.traces, target))
        return TargetValues(fields, target, None).sides(fields)[0]

    def findings(self, sides: TwoSides) -> list[int]:
        counted = self.members.counts, self.vectors.steps, self.vectors.questions
        return list(find_contrasts(*counted, [sides], self.directions, most=5))


def hints(store: str) -> None:
    traces = Selection.of(ssae.CodeStore(store))
    is_test = np.array([fields["split"] == "test" for fields in selected_fields(traces, "split")])
    found = discover_stored(traces.where(~is_test), None, "swayed", test=traces.where(is_test))
    print(found.headline, f"{found.prediction.features} features, {found.prediction.traces} test traces.")
    for name, auroc in found.prediction.aurocs.items():
        print(f"{name:9} {auroc:.3f}")
    for feature in found.features:
        contrast = feature.contrast
        rates = f"{contrast.trace_rate:.0%} of traces against {contrast.other_trace_rate:.0%}"
        print(f"\n{feature.name}: {contrast.side}, {rates}")
        print(*(f"    {step.text.strip()[:150]}" for step in feature.typical_steps), sep="\n")


def shuffled(store: str, target: str) -> None:
    fitted, random = Fitted(ssae.CodeStore(store)), np.random.default_rng(0)
    names, side = fitted.sides(target)
    questions = fitted.vectors.questions
    of_questions = side[np.unique(questions, return_index=True)[1]]
    shuffles = {
        "trace": lambda: random.permutation(side),
        "question": lambda: random.permutation(of_questions)[questions],
    }
    for unit, shuffle in shuffles.items():
        runs = sum(bool(fitted.findings(TwoSides(names, shuffle()))) for _ in range(_SHUFFLES))
        print(f"Shuffled by {unit}: {runs} of {_SHUFFLES} runs have a finding.")


def planted(store: str, folder: str, traces: str, part: str = "scored") -> None:
    """Each behaviour is planted alone. A finding counts if most of its steps are planted ones."""
    real, found = ssae.CodeStore(store), 0
    sentences = planting.read_sentences(real, Path(folder) / "sentences")
    for seed, name in enumerate(planting.BEHAVIOURS[part]):
        with tempfile.TemporaryDirectory() as scratch:
            mixed, rows = planting.planted(real, sentences, name, int(traces), Path(scratch) / "store", seed)
            fitted = Fitted(mixed)
            findings = fitted.findings(fitted.sides("group"))
        sizes, hits = (fitted.members.cosines.tocsr()[some].sign().sum(0) for some in (slice(None), rows))
        ranks = [rank for rank, number in enumerate(findings, 1) if 2 * hits[number] > sizes[number]]
        found += bool(ranks)
        best = np.argmax(hits**2 / sizes)
        print(
            f"{name}: rank {min(ranks, default=None)}. {len(rows)} planted in {mixed.info.traces} traces; "
            f"the best feature has {hits[best]:.0f} of them among its {sizes[best]:.0f} steps.",
            flush=True,
        )
    print(f"Among the first five findings: {found} of {len(planting.BEHAVIOURS[part])}")


def scale(store: str, folder: str, steps: str) -> None:
    """Run it twice to leave the making of the store out of the peak of memory."""
    large = Path(folder) / f"steps-{steps}"
    if not large.exists():
        planting.repeated(ssae.CodeStore(store), int(steps), large)
    started = time.process_time()
    found = ssae.discover(large, target="group")
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{found.steps:,} steps: {time.process_time() - started:.0f} s of process time, {gigabytes:.2f} GB")


def study(store: str, file: str) -> None:
    seen = set(map(question_hash, ssae.CodeStore(store).trace_table(["question"])["question"].to_pylist()))
    rows = pd.DataFrame(thinking_sets.rows(Path(file)))
    rows = rows[[question_hash(question) not in seen for question in rows["question"]]]
    for (domain, model), texts in rows.groupby(["domain", "model"])["response"]:
        words = sum(len(text.split()) for text in texts)
        print(f"{domain}, {model}: {len(texts)} traces, {words // len(texts)} words each")
        for name, wording in _WORDINGS.items():
            uses = np.array([len(wording.findall(text)) for text in texts])
            rate = 1e4 * uses.sum() / words
            print(f"    {name}: {np.mean(uses > 0):.1%} of traces, {rate:.2f} in 10,000 words")


if __name__ == "__main__":
    {job.__name__: job for job in (hints, shuffled, planted, scale, study)}[sys.argv[1]](*sys.argv[2:])
