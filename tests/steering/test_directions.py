import json
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

import ssae
import tiny
from ssae.errors import SSAEError
from ssae.llm import LLMConfig, Prompt, open_llm
from ssae.llm.intervention import Gate
from ssae.steering.directions import solution_edits
from ssae.steering.directions.branches import Brancher
from ssae.steering.directions.candidates import Task, mean_differences
from ssae.steering.directions.trials import Rates, search
from ssae.store.marks import MarkRecord
from ssae.store.step_labels import Labelled
from ssae.traces import make_trace

MOVES = ["plan", "implement", "verify", "answer"]
QUICK = {"updates": 2, "trials": 1, "max_tokens": 12, "training_questions": 4, "validation_questions": 4}
GEMMA = {"num_hidden_layers": 8, "num_kv_shared_layers": 2, "global_head_dim": 8}
GEMMA |= {"vocab_size_per_layer_input": 640, "hidden_size_per_layer_input": 4}


def steps_of(number):
    return [
        f"First add {number}.",
        f"It is {number + 3}.",
        f"Let me check {number} again.",
        "So we are done.",
    ]


def labelled(number, kept=range(4)):
    trace = make_trace(f"What is 3 + {number}?", "\n".join(steps_of(number)[n] for n in kept))
    return Labelled(trace, [frozenset([MOVES[n]]) for n in kept])


DATA = [labelled(number) for number in range(10, 22)]
OWN = [labelled(number, (0, 1, 3)) for number in range(30, 38)]


def brancher_of(kind="llama", place="boundaries", **changes):
    llm = open_llm(
        LLMConfig(str(tiny.backbone(kind, chat=True, **changes))),
        device="cpu",
        dtype="float32",
        cache_dir=None,
    )
    model, tokenizer = llm.loaded()
    return Brancher(model.requires_grad_(False), llm.codec, Gate(tokenizer, place, 8, 0), str)


def task_of(brancher):
    trunks = list(map(brancher.read, OWN))
    editor = solution_edits.inserting(DATA, "verify", False)
    return Task("verify", brancher, editor, lambda _: [], trunks[:6], trunks[6:], {1: 20.0, 2: 20.0}, 0)


def test_an_opening_leaves_out_what_belongs_to_its_question_and_goes_where_the_data_has_it():
    assert set(solution_edits.openings(DATA, "verify")) == {"Let me check"}
    draw, text = random.Random(0), OWN[0].trace.text
    drawn = [solution_edits.inserting(DATA, "verify", False)(OWN[0], draw) for _ in range(20)]
    edited = [text[: edit.kept] + edit.text for edit in drawn]
    assert edited.count("First add 30.\nIt is 33.\nLet me check") > 10
    assert "First add 30.\nLet me check" not in edited
    trace = make_trace("What is 3 + 30?", "First add 30.\n\nIt is 33.\nSo we are done.")
    at_paragraphs = solution_edits.inserting(DATA, "verify", True)
    assert at_paragraphs(OWN[0]._replace(trace=trace), draw) == (13, "\n\nLet me check")
    assert at_paragraphs(OWN[0], draw) is None
    assert solution_edits.skipping("plan")(OWN[0], draw) == (0, "It is 33.")
    assert solution_edits.skipping("answer")(OWN[0], draw) is None
    thought = make_trace(
        "What is 3 + 30?", "<think>\nThe sum is 33.\n\nLet me check that.\n</think>\n\nIt is 33."
    )
    checked = OWN[0]._replace(trace=thought, shows=[{"implement"}, {"verify"}, {"answer"}])
    assert solution_edits.skipping("verify")(checked, draw) == (22, "\n</think>\n\nIt is 33.")
    with pytest.raises(SSAEError, match="0 steps of the data enter doubt"):
        solution_edits.openings(DATA, "doubt")


@pytest.mark.parametrize(("kind", "place"), [("llama", "boundaries"), ("gpt2", "throughout")])
def test_branches_that_share_a_cache_are_read_as_each_is_alone(kind, place):
    brancher = brancher_of(kind, place)
    trees, vector = task_of(brancher)._held_out, torch.randn(32, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(
        brancher._read_shared(trees, 1, vector), brancher._read_apart(trees, 1, vector), atol=1e-3
    )
    unchanged = [(trunk, [brancher.unchanged(trunk, random.Random(0))]) for trunk, _ in trees]
    assert brancher.loss(unchanged, 1, 0 * vector).abs() < 1e-3 < brancher.loss(unchanged, 1, vector)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("mistral", {"sliding_window": 8}),
        ("gpt_oss", {"sliding_window": 8, "num_local_experts": 4}),
        ("gemma4_text", {"sliding_window": 8} | GEMMA),
        ("bloom", {}),
    ],
)
def test_a_branch_in_a_sliding_window_reads_only_its_own_tokens(kind, changes):
    brancher = brancher_of(kind, **changes)
    trees, vector = task_of(brancher)._held_out, torch.randn(32, generator=torch.Generator().manual_seed(0))
    whole = brancher._read_apart([(replace(trunk, cache=None), found) for trunk, found in trees], 1, vector)
    read = []
    brancher.model.get_input_embeddings().register_forward_hook(
        lambda _, ids, out: read.append(ids[0].numel())
    )
    assert torch.allclose(brancher._read_apart(trees, 1, vector), whole, atol=1e-3)
    assert sum(read) == len(whole) and not brancher_of("mamba").keeps_tokens


@pytest.mark.parametrize(("kind", "updates"), [("llama", 15), ("bloom", 5)])
def test_training_makes_the_opening_likelier_in_solutions_that_it_has_not_seen(kind, updates):
    brancher = brancher_of(kind)
    layer, vector, losses = task_of(brancher).trained(updates)
    assert layer == min(losses, key=losses.get)
    trunk = brancher.read(labelled(77, (0, 1, 3)))
    tree = (
        trunk,
        [
            brancher.edited(
                trunk, solution_edits.SolutionEdit(trunk.solution.trace.steps[1].end, "\nLet me check")
            )
        ],
    )
    assert brancher.loss([tree], layer, vector) < brancher.loss([tree], layer, 0 * vector) - 1


@pytest.mark.parametrize("opening", ["", "<think>\n"])
def test_the_difference_of_means_is_taken_just_before_the_steps_as_the_model_opens_them(opening):
    brancher = brancher_of()

    def before(number):
        text = opening + "".join(f"{step}\n\n" for step in steps_of(10)[:number])
        ids = brancher.codec.encode(Prompt(DATA[0].trace.question, text)).ids
        return brancher.model(torch.tensor([ids]), output_hidden_states=True).hidden_states[1][0, -1]

    found = mean_differences(brancher, DATA[:1], "verify", [1], opening)[1]
    assert torch.allclose(found, before(2) - (before(0) + before(1) + before(3)) / 3, atol=1e-3)


def test_a_long_solution_is_fitted_on_as_far_as_is_affordable(monkeypatch):
    brancher = brancher_of()
    monkeypatch.setattr("ssae.steering.directions.branches._SHARED_TOKENS", brancher.length(DATA[0]) - 1)
    trace, shows = brancher.shortened(DATA[0])
    assert (trace.text, trace.cut_off, shows) == ("\n".join(steps_of(10)[:3]), True, DATA[0].shows[:3])


@pytest.mark.parametrize(
    ("shows_from", "garbles_from", "works"), [(1.2, 2, True), (0.8, 0.9, True), (1.2, 1.1, False)]
)
def test_the_search_finds_a_strength_between_too_weak_and_garbled(shows_from, garbles_from, works):
    def rates_at(scale):
        return Rates(0.6 * (scale > shows_from), 0.0, 0.05 + 0.2 * (scale > garbles_from))

    best = max(search(rates_at, Rates(0, 0, 0.05), "up", 3), key=lambda trial: trial.merit)
    assert best.works == works and best.scale <= garbles_from


def test_a_garbled_solution_does_not_count_as_showing_the_move():
    looping = labelled(10, [2] * 8)
    assert Rates.of([looping, DATA[0]], "verify") == Rates(0.5, 0.25, 0.5)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    path = tmp_path_factory.mktemp("labelled") / "rows.jsonl"
    lines = [{"question": f"What is 3 + {n}?", "steps": steps_of(n), "move": MOVES} for n in range(10, 22)]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_the_command_says_when_nothing_works_and_adds_moves_to_its_folder(rows, with_head, tmp_path, cli):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]
    command = ["directions", rows, "-m", with_head, "-o", tmp_path / "out", "--sides", "up", *flags]
    llm = ["--llm", tiny.backbone(chat=True)]
    status, text, error = cli(*command, *llm)
    assert status == 0 and "verify=1  NO" in text and "No setting steered verify up" in error
    first = ssae.Directions.load(tmp_path / "out").moves["verify"]
    assert [one["method"] for one in first.fitting["up"]["tried"]] == ["trained", "mean"]
    assert first.up.any() and np.array_equal(first.down, -first.up)
    _, summary, _ = cli(*command, *llm, "--moves", "verify", "plan", "--json")
    assert (
        list(summary["moves"]) == ["verify", "plan"]
        and summary["moves"]["verify"]["up"] == first.fitting["up"]
    )
    for other, message in (
        ([*llm, "--seed", 1], "seed was 0, is 1"),
        (["--llm", tiny.backbone(chat=True, seed=1)], "has other weights"),
        ([*llm, "--system-prompt", "Be brief."], "system_prompt was None"),
        ([*llm, "--max-tokens", "None"], "max_tokens was 12, is 32768"),
        ([*llm, "--moves", "dance"], "cannot tell 'dance'"),
        ([*llm, "--layers", 3], "has 2 layers"),
        ([*llm, "--llm-int8"], "Give --method mean, or leave out --llm-int8"),
    ):
        status, _, error = cli(*command, *other)
        assert status == 2 and message in error


def test_a_taught_mark_gets_a_direction(data, with_head, tmp_path):
    store = ssae.encode(data, with_head, tmp_path / "codes")
    weights = np.random.default_rng(0).normal(size=store.info.features)
    mark = MarkRecord("mine", store.info.model, weights=tuple(weights.tolist()))
    mark = replace(mark, threshold=float(np.median(mark.probabilities(store.table()))))
    settings = QUICK | {"llm": tiny.backbone(chat=True), "method": "trained", "sides": "up"}
    found = ssae.directions(store, tmp_path / "out", moves="mine", marks=mark, **settings)
    assert found.moves["mine"].up.any()


def test_steps_without_labels_are_labelled_by_the_model(data, with_head, tmp_path):
    annotation = ssae.annotate(data, with_head, cache=False)
    moves = [move for trace in annotation for move in trace.moves]
    strongest = [features[0] for trace in annotation for features in trace.behaviours if features]
    names = [max(set(found), key=found.count) for found in (moves, strongest)]
    settings = QUICK | {"llm": tiny.backbone(chat=True), "method": "trained", "cache": False}
    found = ssae.directions(data, tmp_path, with_head, moves=names, **settings)
    assert list(found.moves) == list(map(str, names)) and all(one.up.any() for one in found.moves.values())
