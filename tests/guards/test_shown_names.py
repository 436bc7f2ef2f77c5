"""The flags, keys, columns, attributes and keywords that the released docs name are still there."""

import inspect
import json
import pkgutil
from pathlib import Path

import pandas as pd
import pytest

import ssae
from guards.breaks import BREAKS
from guards.commands import flags, printed, served
from guards.stand_ins import RELEASED, SAMPLES

FLAGS = json.loads((RELEASED / "flags.json").read_text(encoding="utf-8"))
"""For each command of the release, those of its flags that the docs name."""
LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
WRITING = f"--llm {LLM} --max-tokens 4 --shots 0"

# A dot reaches into an object, or into the items of a list.
KEYS = {
    "steps traces.jsonl --full": """id question steps answer gold correct labels thinking offsets cut_off
        loops metadata""",
    "evaluate test.jsonl -m runs/mine": """nll nll_shuffled_code nll_backbone in_context not_in_context
        token_accuracy exact_match token_accuracy_shuffled_code exact_match_shuffled_code l0 l1 dead
        always_on activation_ratio jaccard bandwidth_bits steps tokens features model dtype ssae_version""",
    "annotate codes": "id moves doubt behaviours behaviour_values move_probabilities mark_probabilities",
    "stats codes --by model": "traces.declined shares.part shares.place timing transitions runs answers",
    "compare codes --by model": """moves discoveries differences.rate_a differences.rate_b
        differences.difference differences.interval differences.effect_size differences.p differences.q
        differences.significant differences.paired differences.length_matched differences.examples_a
        differences.examples_b""",
    "find codes --feature 62": "id score move marks before after",
    "check test.jsonl --reasons": """verdict verdict_step reasons slips.step slips.calculation
        slips.correction slips.fate slips.corrected_at step_scores first_error steps.concerns""",
    "steer test.jsonl -m runs/mine --step 1 --off 7 --limit 1": """id step original reconstruction steered
        other overlap continuation behaviours steered_behaviours""",
    "explain runs/mine --minutes 0": "summary.paper_protocol summary.naming features.label move_behaviours",
    "probe traces.jsonl -m runs/mine --inputs code --probes linear --targets correctness": "tables verdicts",
    f"sample questions.jsonl -o new.jsonl --samples 2 {WRITING}": """questions samples cut_off
        without_answer distinct accuracy""",
    f"sweep questions.jsonl -o new --moves plan --strengths 1 --arms prompt {WRITING}": """arms.move
        arms.method arms.strength arms.file arms.extra_tokens arms.change arms.over_prompt arms.over_random
        arms.measures.steps arms.measures.solutions arms.measures.steps_by_rules
        arms.measures.solutions_by_rules arms.measures.accuracy arms.measures.cut_off arms.measures.tokens
        arms.measures.garbled""",
}
KEYS_OF_SAMPLES = """format format_version id question gold samples.text samples.finish_reason model
    ssae_version sampling.samples sampling.temperature sampling.top_p sampling.max_tokens sampling.seed
    sampling.style sampling.prompt sampling.precision sampling.revision"""
STEP = {"question": "How many?", "steps": ["Then 89 times 3 is 267."]}
ROUTES = {
    "/api/traces/0": (None, "verdict reasons steps first_error"),
    "/api/analyse": (
        {"question": "How many?", "solution": "2 + 2 = 5."},
        "verdict reasons steps first_error",
    ),
    "/api/decode": (STEP | {"set": {"20": 0.3}}, "text"),
    "/api/similar": (STEP, "trace step text similarity"),
}
COLUMNS = {
    "table of steps": """trace trace_id step question text start end features values tokens token_ids
        triggers norm token_logprobs logprob thinking label answer gold correct move marks
        move_probabilities mark_probabilities step_metadata trace_metadata traces""",
    "table of traces": """trace trace_id question text answer gold correct cut_off loops steps
        question_tokens metadata model""",
}
ATTRIBUTES = {
    "ssae": """annotate check compare directions encode evaluate explain export find fit_moves probe report
        run sample stats steer sweep train vote AnnotatedTrace Annotation Checked Feature Step Trace
        SSAEError""",
    "ssae.traces": "question_hash question_key extract_answer same_answer group_answers",
    "model": "groups identity provenance push_to_hub",
    "encoded": "codes contexts tokens triggers _repr_html_",
    "trace": "id question text steps metadata answer gold correct cut_off loops",
    "step": "text start end thinking metadata",
    "store": "folder info matrix trace traces encoded trace_table",
    "store.info": "head",
    "explanation": "search behaviours move_behaviours summary",
    "feature": """label label_source label_score label_check category score patterns behaviour dead
        always_on group role examples histogram companions successors rate _repr_html_""",
    "feature.score": "firings rate precision recall f1 always_on_f1 word_f1 paper_f1",
    "feature.behaviour": """name claims fit held_out_fit usual_fit steps moves marks openings typical_steps
        question_dependence layout_dependence follows""",
    "annotation": "to_pandas _repr_html_",
    "comparison": "to_pandas",
    "found": "to_pandas",
    "checked": "verdict verdict_step reasons slips step_scores first_error",
    "voting": "cut_off notes",
    "editor": "with_move modulate interpolate",
    "direction": "layer up down",
}
ARGUMENTS = {
    "ssae:SSAE.from_pretrained": "backbone",
    "ssae:SSAE.decode": "edited_from",
    "ssae:annotate": "data model out",
    "ssae:compare": "against",
    "ssae:check": "score_unknown",
    "ssae:directions": "data out",
    "ssae:Directions.applied": "check",
    "ssae.traces:same_answer": "gold answer",
    "ssae.traces.planted:planted_traces": "",
}


def key_paths(value, prefix=""):
    """Every key of a JSON value, as "summary.scores.f1". The items of a list share their paths."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    return {
        path for key, item in value.items() for path in (prefix + key, *key_paths(item, f"{prefix}{key}."))
    }


def keys_in(json_lines):
    return key_paths([json.loads(line) for line in json_lines.splitlines()])


def require(place, shown, present):
    """Exactly those of the `shown` names are gone that are listed as breaks."""
    gone = {name for name in shown.split() if name not in present}
    assert gone == {name for name in shown.split() if {name, f"{place}: {name}"} & BREAKS.keys()}, place


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command):
    require(command, FLAGS[command], flags(command))


@pytest.mark.parametrize("call", KEYS, ids=lambda call: call.split()[0])
def test_json_keys(call, among_stand_ins):
    command, *args = call.split()
    require(f"{command} --json", KEYS[call], keys_in(printed(command, *args, "--json")))
    if command == "sample":
        require("file of samples", KEYS_OF_SAMPLES, keys_in(Path("new.jsonl").read_text(encoding="utf-8")))


def test_routes(among_stand_ins):
    answers = served(["runs/mine"], {route: body for route, (body, _) in ROUTES.items()})
    for route, (_, shown) in ROUTES.items():
        require(route, shown, key_paths(json.loads(answers[route])))


def test_columns(among_stand_ins):
    ssae.encode("test.jsonl", "runs/mine", "new")
    steps = pd.read_parquet("new")
    require("table of steps", COLUMNS["table of steps"], steps.columns)
    require(
        "table of traces",
        COLUMNS["table of traces"],
        pd.json_normalize(steps.traces.explode().dropna()).columns,
    )


def test_attributes(among_stand_ins):
    model, store = ssae.SSAE.from_pretrained("runs/mine"), ssae.CodeStore("codes")
    trace, explanation = ssae.read_traces("test.jsonl")[0], ssae.Explanation.load("runs/mine")
    objects = {
        "ssae": ssae,
        "ssae.traces": pkgutil.resolve_name("ssae.traces"),
        "model": model,
        "encoded": model.encode(trace),
        "trace": trace,
        "step": trace.steps[0],
        "store": store,
        "store.info": store.info,
        "explanation": explanation,
        "feature": explanation[7],
        "feature.score": next(feature.score for feature in explanation if feature.score),
        "feature.behaviour": explanation.behaviours[0].behaviour,
        "annotation": ssae.annotate("codes"),
        "comparison": ssae.compare("codes", by="model"),
        "found": ssae.find("codes", move="verify"),
        "checked": next(iter(ssae.check(trace))),
        "voting": ssae.vote("test.jsonl", tau=0),
        "editor": ssae.StepEditor(model, trace, step=0),
        "direction": ssae.Directions.load(SAMPLES / "f09910a/directions").moves["implement"],
    }
    for place, shown in ATTRIBUTES.items():
        require(place, shown, {name for name in shown.split() if hasattr(objects[place], name)})
    assert len(ssae.stats("codes").to_pandas("shares"))


@pytest.mark.parametrize("function", ARGUMENTS)
def test_arguments(function):
    require(function, ARGUMENTS[function], inspect.signature(pkgutil.resolve_name(function)).parameters)
