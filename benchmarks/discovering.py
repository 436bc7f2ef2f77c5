"""What `discover` finds, what it finds by chance, and what it costs.

    python benchmarks/discovering.py hints STORE            a store of thinking/hints.jsonl.xz
    python benchmarks/discovering.py shuffled STORE FIELD   a store with a field of two values
    python benchmarks/discovering.py planted STORE FOLDER [design]
    python benchmarks/discovering.py scale STORE FOLDER STEPS

FOLDER keeps what is made on the way, for the next run. Empty it if the model has changed.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import planting

import ssae
from ssae.analysis.discovery.contrasts import find_contrasts
from ssae.analysis.discovery.directions import fit_directions
from ssae.analysis.discovery.discover import discover_stored
from ssae.analysis.discovery.members import Members
from ssae.analysis.discovery.sides import TargetValues, TwoSides
from ssae.analysis.discovery.step_vectors import CentredVectors
from ssae.store.filters import selected_fields
from ssae.store.selection import Selection

_SHUFFLES = 100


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


def planted(store: str, folder: str, part: str = "scored", *sizes: str) -> None:
    """A finding counts if most of its steps are planted ones of that behaviour."""
    real, names = ssae.CodeStore(store), list(planting.BEHAVIOURS[part])
    sentences = planting.read_sentences(real, Path(folder) / "sentences")
    for traces in map(int, sizes or (1400, 2800)):
        with tempfile.TemporaryDirectory() as scratch:
            mixed, rows = planting.planted(real, sentences, names, traces, Path(scratch) / "store")
            fitted, found = Fitted(mixed), 0
            print(f"\n{mixed.info.traces} traces, {len(mixed)} steps; {len(rows[names[0]])} planted of each")
            for name in names:
                steps = [fitted.members.steps_of(feature)[0] for feature in range(len(fitted.directions))]
                hits = np.array([np.isin(of_feature, rows[name]).sum() for of_feature in steps])
                is_hit = [
                    2 * hits[number] > len(steps[number]) for number in fitted.findings(fitted.sides(name))
                ]
                found += any(is_hit)
                rank = is_hit.index(True) + 1 if any(is_hit) else None
                print(f"{name:24} rank {rank}; {hits.max()} of a feature's {len(steps[hits.argmax()])} steps")
            print(f"Among the first five findings: {found} of {len(names)}")


def scale(store: str, folder: str, steps: str) -> None:
    """Run it twice to leave the making of the store out of the peak of memory."""
    large = Path(folder) / f"steps-{steps}"
    if not large.exists():
        planting.repeated(ssae.CodeStore(store), int(steps), large)
    started = time.process_time()
    found = ssae.discover(large, target="group")
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{found.steps:,} steps: {time.process_time() - started:.0f} s of process time, {gigabytes:.2f} GB")


if __name__ == "__main__":
    {job.__name__: job for job in (hints, shuffled, planted, scale)}[sys.argv[1]](*sys.argv[2:])
