import json
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import ssae
import tiny
from ssae.analysis.differences import Counts, differences


def counts(random, questions, in_a, lift=0.0):
    """Each question has rates of its own, so its traces are far from independent. 5 features may differ."""
    rates = np.geomspace(0.3, 0.003, 150) * random.gamma(0.5, 2, (questions.max() + 1, 150))
    rates = rates[questions] + lift * np.outer(in_a, np.arange(150) < 5)
    active = sparse.csr_array(random.binomial(5, rates.clip(0, 1)).astype(np.float32))
    return Counts(active, np.full(len(questions), 5.0), questions, in_a)


def discoveries(*args):
    return [found for found in differences(counts(*args), 0.05) if found.significant]


DESIGNS = {
    "by question": lambda random, questions: (random.random(80) < 0.5)[questions],
    "few questions in one set": lambda random, questions: (random.permutation(80) < 6)[questions],
    "by trace": lambda random, questions: random.random(len(questions)) < 0.3,
    "one trace of each question": lambda random, questions: np.arange(len(questions)) % 4 == 0,
}


@pytest.mark.parametrize("design", DESIGNS)
def test_sets_that_do_not_differ_show_next_to_nothing(design):
    random, questions = np.random.default_rng(0), np.arange(320) // 4
    found = [discoveries(random, questions, DESIGNS[design](random, questions)) for _ in range(6)]
    assert sum(map(len, found)) <= 1


@pytest.mark.parametrize("design", ["by question", "by trace"])
def test_planted_differences_are_found_with_their_size(design):
    random, questions = np.random.default_rng(1), np.arange(320) // 4
    found = discoveries(random, questions, DESIGNS[design](random, questions), 0.5)
    assert {planted.feature for planted in found[:5]} == set(range(5))
    assert len(found) <= 6
    assert all(
        0.15 < planted.interval[0] < planted.difference < planted.interval[1] and planted.effect_size > 0
        for planted in found[:5]
    )


def test_two_files_and_a_field_give_the_same(trained, tmp_path, cli):
    rows = [
        {
            "question": t.question,
            "steps": [s.text for s in t.steps[: 1 if n % 2 else None]],
            "by": "ab"[n % 2],
        }
        for n, t in enumerate(tiny.TRACES)
    ]
    for name, part in (("a", rows[::2]), ("b", rows[1::2]), ("both", rows[::2] + rows[1::2])):
        (tmp_path / name).write_text("\n".join(map(json.dumps, part)))
    flags = ["-m", trained, "--fdr", "0.5"]  # The second set has only 20 steps.
    _, files, _ = cli("compare", tmp_path / "a", tmp_path / "b", *flags, "--json")
    _, field, _ = cli("compare", tmp_path / "both", "--by", "by", *flags, "--json")
    assert files["discoveries"] > 0
    for row in files["differences"] + field["differences"]:  # The traces have other ids.
        row |= {side: [step["text"] for step in row[side]] for side in ("examples_a", "examples_b")}
    assert files["differences"] == field["differences"]
    assert (field["b"]["name"], field["b"]["steps"]) == ("b", 20)
    status, out, _ = cli("compare", tmp_path / "both", "--by", "by", "--groups", "b", *flags)
    assert status == 0
    assert "B: the rest" in out
    assert "effect" in out


def test_a_field_that_does_not_divide_in_two_is_named_with_its_values(trained):
    model = ssae.SSAE.from_pretrained(trained)
    traces = [replace(t, metadata={"k": n % 3}) for n, t in enumerate(tiny.TRACES[:9])]
    with pytest.raises(ssae.SSAEError, match=r"values 0 \(3\), 1 \(3\), 2 \(3\). Name two"):
        ssae.compare(traces, model, by="k")
    with pytest.raises(ssae.SSAEError, match="They have: correct, cut_off, k, loops"):
        ssae.compare(traces, model, by="author")
    assert ssae.compare(traces, model, by="k", groups=[2, 0]).a.name == "2"
    assert ssae.compare(tiny.TRACES, model, by="correct").a.traces == sum(t.correct for t in tiny.TRACES)


@pytest.fixture(scope="module")
def encoded(trained, tmp_path_factory):
    """A store whose source file is gone. Its traces by "a" are cut off, and those by "b" have one step."""
    folder = tmp_path_factory.mktemp("encoded")
    rows = [
        {"question": trace.question, "steps": [step.text for step in trace.steps[: 1 if n % 2 else None]]}
        | {"by": "ab"[n % 2], "finish_reason": ["length", "stop"][n % 2]}
        for n, trace in enumerate(tiny.TRACES[:16])
    ]
    (source := folder / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ssae.encode(source, trained, folder / "codes")
    from_file = ssae.compare(source, trained, by="by")
    source.unlink()
    return folder / "codes", from_file


def test_a_store_is_compared_without_torch_the_model_or_the_source_file(encoded):
    program = (
        "import sys; from ssae.cli.main import main; status = main(sys.argv[1:]);"
        "assert not {'torch', 'transformers'} & set(sys.modules); sys.exit(status)"
    )
    command = [sys.executable, "-c", program, "compare", str(encoded[0]), "--by", "by", "--json"]
    printed = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert printed["differences"]
    assert printed == json.loads(json.dumps(asdict(encoded[1])))


def test_a_store_is_divided_by_whether_traces_were_cut_off(encoded):
    comparison = ssae.compare(encoded[0], by="cut_off")
    assert (comparison.a.name, comparison.a.cut_off, comparison.b.cut_off) == ("true", 8, 0)
    assert comparison.differences == encoded[1].differences


def test_a_store_that_did_not_record_cut_offs_says_so():
    with pytest.raises(ssae.SSAEError, match="did not record cut_off"):
        ssae.compare(Path(__file__).parents[1] / "samples/dad9b7b/frozen", by="cut_off")


def test_questions_that_differ_only_in_commas_and_spaces_are_not_paired(lexical):
    a, b = ([ssae.make_trace(text, ["go to x"])] * 3 for text in ("Find gcd(12, 345).", "Find gcd(123, 45)."))
    comparison = ssae.compare(a + b, lexical, against=a)
    assert (comparison.a.questions, comparison.b.questions) == (2, 1)
