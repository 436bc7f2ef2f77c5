"""Whether features can be switched, whether the claim of Figure 4 holds, and how long an edit takes.

python benchmarks/steering.py switching MODEL TRACES   (MODEL has been explained; TRACES are held out)
python benchmarks/steering.py pairs MODEL POOLS        (several solutions to each question)
python benchmarks/steering.py latency MODEL TRACES
"""

import difflib
import re
import sys
from collections import defaultdict
from itertools import combinations
from statistics import fmean, median

import numpy as np
import torch

import ssae
from measuring import seconds_of
from ssae.features.editing import edits
from ssae.sae.encoding import encode_chunk
from ssae.settings import Use
from ssae.store.explanations.patterns import TokenIndex
from ssae.store.explanations.record import explanation_of
from ssae.store.inputs import Inputs

FEATURES, STEPS_EACH, GOOD_F1 = 50, 3, 0.8
PAIRS = 100
random = np.random.default_rng(0)


def decoded(model: ssae.SSAE, cases: list[tuple[ssae.Context, list]], guided: int = 0) -> list[list[str]]:
    """Each context under each of its codes. The first `guided` of them are guided as edits of the first."""
    keys, distinct = [[] for _ in cases], {}
    for case_keys, (context, codes) in zip(keys, cases, strict=True):
        for number, code in enumerate(codes):
            case_keys.append((context, code.numpy().tobytes(), number < guided))
            distinct[case_keys[-1]] = code, codes[0] if number < guided else code
    codes, unedited = map(torch.stack, zip(*distinct.values(), strict=True))
    texts = model.decode([key[0] for key in distinct], codes, max_tokens=56, edited_from=unedited)
    found = dict(zip(distinct, texts, strict=True))
    return [[found[key] for key in case_keys] for case_keys in keys]


def random_edit(code: torch.Tensor, edited: torch.Tensor) -> torch.Tensor:
    """As far from `code` as `edited` is, and of the same kind, but made to other features."""
    (feature,), other = (edited != code).nonzero()[:, 0].tolist(), code.clone()
    alike = [
        n for n in random.permutation(len(code)) if n != feature and (code[n] > 0) == (code[feature] > 0)
    ]
    if not code[feature]:
        other[alike[0]] = edited[feature]
        return other
    left = code[feature] ** 2
    for number in alike:
        other[number] -= (taken := min(code[number], left.clamp_min(0).sqrt()))
        left = left - taken**2
    return other


def surviving(before: list[str], after: list[str]) -> float:
    blocks = difflib.SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(len(before), 1)


def switching(model: ssae.SSAE, data: str) -> None:
    """A case counts only if the plain reconstruction is not a success already."""
    explanation, inputs = explanation_of(model), Inputs.open(data, model, Use())
    threshold = explanation.summary.threshold
    laid_out = [inputs.corpus.windows_of(number) for number, _ in inputs.numbered()]
    encoded = encode_chunk(model, list(zip(inputs.traces, laid_out, strict=True)), inputs.states.read)
    contexts = [context for trace in encoded for context in trace.contexts]
    codes, norms = (torch.cat([getattr(trace, name) for trace in encoded]) for name in ("codes", "norms"))
    scored = [feature for feature in explanation if feature.score and feature.score.firings >= 10]
    good = [feature for feature in scored if feature.score.f1 >= GOOD_F1]
    some_steps = random.permutation(len(codes))[:60]  # Steps are shared between features, to save decoding.
    cases = []
    for feature in (good[n] for n in random.permutation(len(good))[:FEATURES]):
        activations = (codes[:, feature.number] * norms).numpy()
        having = np.flatnonzero(activations > threshold * feature.maximum)
        for way, rows in (("on", some_steps[activations[some_steps] == 0]), ("off", having)):
            edit = edits.Edit.named(model, None, None, None, **{"on": (), "off": (), way: feature.number})
            for row in random.permutation(rows)[:STEPS_EACH]:
                code, edited = codes[row], edit.applied_to(codes[row])
                cases.append((way, feature, contexts[row], [code, edited, random_edit(code, edited), edited]))

    results = defaultdict(list)
    written = decoded(model, [case[2:] for case in cases], guided=3)
    for (way, feature, *_), texts in zip(cases, written, strict=True):
        plain, *versions = model.layout.pieces(texts)
        if (TokenIndex([plain]).predict(feature.patterns)[0] > threshold) == (way == "on"):
            continue
        for name, text in zip(("edit", "random edit", "edit without guidance"), versions, strict=True):
            within = text[: min(len(plain), len(text) - 1)] if way == "on" else text  # Not just tacked on.
            successes = (TokenIndex([text, within]).predict(feature.patterns) > threshold) == (way == "on")
            for group in (way, "both"):
                results[group, name].append([*successes, surviving(plain, text)])
    print(f"{min(FEATURES, len(good))} of the {len(good)} features with a held-out F1 of {GOOD_F1} or more")
    for (way, name), rows in sorted(results.items()):
        means = "success {:.1%}, within the step {:.1%}, tokens surviving {:.1%}".format(*np.mean(rows, 0))
        print(f"{way}, {name}: {len(rows)} cases, {means}")


def result_of(step: str) -> str | None:
    """The number after the last equals sign."""
    found = re.search(r"-?\d+(\.\d+)?", step.rpartition("=")[2].replace(",", "")) if "=" in step else None
    return found and f"{float(found[0]):g}"


def pairs(model: ssae.SSAE, data: str) -> None:
    """The first steps of two solutions to a question, where both compute something and the results differ."""
    firsts = defaultdict(list)
    for trace in ssae.read_traces(data):
        if trace.steps and result_of(text := trace.steps[0].text) and len(text) <= 120:
            firsts[trace.question].append(text)
    chosen = []
    for question, steps in firsts.items():
        if differing := [pair for pair in combinations(steps, 2) if result_of(pair[0]) != result_of(pair[1])]:
            chosen.append(
                (question, *random.permutation(differing[random.integers(len(differing))]).tolist())
            )
    chosen = chosen[:PAIRS]
    encoded = model.encode(
        [ssae.make_trace(question, [step]) for question, *steps in chosen for step in steps]
    )
    cases = []
    for first, second in zip(encoded[::2], encoded[1::2], strict=True):
        code, other = first.codes[0], second.codes[0]
        not_other = (other == 0).float()
        versions = {"own code": code, "other's code": other, "unique exchanged": edits.exchanged(code, other)}
        versions["shared exchanged"] = torch.nn.functional.normalize(
            code * not_other + other * (code > 0), dim=0
        )
        for factor in (0, 0.5, 2):
            versions[f"shared x {factor}"] = edits.modulated(code, other, factor)
        versions["unique x 0"] = edits.modulated(code, not_other, 0)
        cases.append((first.contexts[0], list(versions.values())))
    texts = decoded(model, cases)
    print(f"{len(chosen)} pairs")
    for column, name in enumerate(versions):
        rows = [(written[column], written[0], pair) for written, pair in zip(texts, chosen, strict=True)]
        kept, carried = (
            fmean(result_of(text) == result_of(pair[n]) for text, _, pair in rows) for n in (1, 2)
        )
        changed = fmean(text != plain for text, plain, _ in rows)
        print(f"{name}: own result {kept:.1%}, the other's {carried:.1%}, text changed {changed:.1%}")


def latency(model: ssae.SSAE, data: str) -> None:
    """The last step of 16 traces, with its strongest feature off. Beside it, with the context read again."""
    kept, fresh = [], []
    for trace in ssae.read_traces(data, limit=16):
        editor = ssae.StepEditor(model, trace, -1)
        code = editor.edit(off=editor.code.argmax())
        fresh.append(seconds_of(lambda: editor.decode(code)))  # noqa: B023
        kept.append(seconds_of(lambda: editor.decode(code)))  # noqa: B023
    print(
        f"median {median(kept):.2f} s, most {max(kept):.2f} s; reading the context too, {median(fresh):.2f} s"
    )


if __name__ == "__main__":
    part = {function.__name__: function for function in (switching, pairs, latency)}[sys.argv[1]]
    part(ssae.SSAE.from_pretrained(sys.argv[2]), sys.argv[3])
