"""What holds for every public function and every result."""

import inspect
import re
from collections import Counter
from pathlib import Path

import datasets
import pandas as pd
import pytest

import ssae
import tiny
from declarations import public_functions
from ssae.notebook import with_fields
from ssae.traces import TraceReader

MARKUP = "<script>x</script>"
ROWS = [
    {
        "id": f"{MARKUP}{n}",
        "question": f"Why {n}? {MARKUP}",
        "steps": [f"{n} + 1 {MARKUP}", "So 2."],
        "topic": topic,
    }
    for n, topic in enumerate([MARKUP, "sums"] * 3)
]
DATA = {
    "DataFrame": lambda: pd.DataFrame(ROWS),
    "dicts": lambda: ROWS,
    "Dataset": lambda: datasets.Dataset.from_list(ROWS),
    "one trace": lambda: ssae.read_traces(ROWS)[0],
}
FUNCTIONS = public_functions()
TAKE_DATA = [name for name, function in FUNCTIONS.items() if "data" in inspect.signature(function).parameters]
CLASSES = [name for name in ssae.__all__ if inspect.isclass(getattr(ssae, name))]


class ReadError(Exception):
    """Ends a call once it has read its first trace."""


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("name", TAKE_DATA)
def test_every_function_reads_data_that_is_given_as_objects(name, kind, with_head, tmp_path, monkeypatch):
    data, read = DATA[kind](), TraceReader.__iter__

    def stop(reader):
        for trace in read(reader):
            if trace.question:  # A judge is first tried on an empty trace.
                raise ReadError(trace)
            yield trace

    monkeypatch.setattr(TraceReader, "__iter__", stop)
    function = FUNCTIONS[name]
    parameters = inspect.signature(function).parameters
    usual = {"out": tmp_path / "out", "model": with_head, "step": 0, "name": "mine"}
    given = {
        key: usual[key]
        for key in usual
        if key in parameters and parameters[key].default is inspect.Parameter.empty
    }
    given |= {"model": with_head} if "model" in parameters else {}
    given |= {
        "compare": {"by": "topic"},
        "find": {"move": "plan"},
        "directions": {"llm": tiny.backbone(), "moves": "plan"},
        "sample": {"llm": tiny.backbone()},
        "settle": {"llm": tiny.backbone()},
        "sweep": {"llm": tiny.backbone(), "moves": "verify", "arms": "prompt", "judge": with_head},
        "teach": {"labels": pd.DataFrame({"trace_id": [ROWS[0]["id"]], "step": [0], "label": [True]})},
    }.get(name, {})
    with pytest.raises(ReadError) as stopped:
        function(data, **given)
    (trace,) = stopped.value.args
    assert (trace.id, trace.question, trace.metadata) == (
        ROWS[0]["id"],
        ROWS[0]["question"],
        {"topic": MARKUP},
    )


@pytest.mark.parametrize("kind", ["DataFrame", "dicts", "Dataset"])
def test_a_model_encodes_data_that_is_given_as_objects(kind, trained):
    encoded = ssae.SSAE.from_pretrained(trained).encode(DATA[kind]())
    assert [(each.trace.id, len(each.codes)) for each in encoded] == [(row["id"], 2) for row in ROWS]


def test_one_text_is_annotated_in_one_call(with_head, cli):
    text = "First add the two numbers.\nWait, that is wrong. " + "It is not 4 but 5, " * 15
    table = ssae.annotate(text, with_head).to_pandas()
    assert table.text[0] == "First add the two numbers."
    assert table.move.isin(tiny.MOVES).all()
    assert cli("annotate", text, "-m", with_head, "--json")[1]["moves"] == list(table.move)


@pytest.mark.parametrize("name", CLASSES)
def test_every_result_is_a_table_and_shows_itself(name):
    kind = getattr(ssae, name)
    is_result = name not in ("SSAE", "SSAEError", "StepEditor", "Context", "Step", "Vote")
    assert not is_result or (hasattr(kind, "to_pandas") and hasattr(kind, "_repr_html_"))
    assert kind.__doc__
    assert not kind.__doc__.startswith(f"{name}("), "That is the docstring which dataclasses make up."


RESULTS = {
    "read_traces": lambda model, checker, out: ssae.read_traces(ROWS),
    "annotate": lambda model, checker, out: ssae.annotate(ROWS, model),
    "annotate one": lambda model, checker, out: ssae.annotate(ROWS, model)[0],
    "encode": lambda model, checker, out: ssae.encode(ROWS, model, out),
    "SSAE.encode": lambda model, checker, out: ssae.SSAE.from_pretrained(model).encode(ROWS),
    "find": lambda model, checker, out: ssae.find(ROWS, model, move=tiny.MOVES, order="data"),
    "check": lambda model, checker, out: ssae.check(ROWS, checker),
    "steer": lambda model, checker, out: ssae.steer(ROWS[0], model, step=0, on=[1], max_tokens=2),
}


@pytest.mark.parametrize("name", RESULTS)
def test_results_have_the_traces_own_fields_and_show_their_text_as_text(name, with_head, probed, tmp_path):
    result = RESULTS[name](with_head, probed, tmp_path / "out")
    table, page = result.to_pandas(), result._repr_html_()
    assert (table.topic[0], table.step[0]) == (MARKUP, 0)
    assert list(table.topic[2:4]) in ([], ["sums", "sums"])
    assert "<script" not in page
    assert "&lt;script&gt;" in page


def test_results_about_whole_data_are_tables(with_head, probed):
    from ssae.checking.probes.probing import FOLDER

    results = {
        "steps.value": ssae.stats(ROWS, with_head, by="topic"),
        "paired.survives": ssae.compare(ROWS, with_head, by="topic"),
        "in_context.nll": ssae.evaluate(ROWS[:2], with_head),
        "majority_answer": ssae.vote(ROWS, probed),
        "code_lead.low": ssae.Probing.load(probed / FOLDER),
        "norm": tiny.directions(),
    }
    for column, result in results.items():
        assert any(name.startswith(column.partition(".")[0]) for name in result.to_pandas()), column
        assert "<td" in result._repr_html_()
        assert "<script" not in result._repr_html_()


def test_an_explanation_is_a_table_of_features_and_a_feature_one_of_examples():
    explanation = ssae.Explanation.load("math-small")
    feature = next(feature for feature in explanation if feature.examples and feature.label)
    assert explanation.to_pandas().label[feature.number] == feature.label
    assert list(feature.to_pandas().activation) == [example.activation for example in feature.examples]
    assert f"of {len(explanation):,} rows" in explanation._repr_html_()


def test_a_field_that_is_named_like_a_column_is_kept_under_another_name():
    table = with_fields([({"move": "plan"}, {"move": 1, "field_move": 2})])
    assert table.to_dict("records") == [{"move": "plan", "field_field_move": 1, "field_move": 2}]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_is_documented(name):
    function = FUNCTIONS[name]
    documented = set(re.findall(r"^    (?:\*\*)?(\w+): \S", inspect.getdoc(function), re.MULTILINE))
    assert set(inspect.signature(function).parameters) <= documented
    assert "**settings: Any" not in inspect.getsource(function)


def test_no_two_public_classes_share_a_name():
    source = "".join(path.read_text("utf-8") for path in Path(ssae.__file__).parent.rglob("*.py"))
    names = Counter(re.findall(r"^class ([A-Z]\w*)", source, re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []
