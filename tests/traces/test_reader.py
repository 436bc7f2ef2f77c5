import json
from dataclasses import asdict

import pytest

from ssae.errors import SSAEError
from ssae.traces import ReadOptions, TraceReader, question_hash, read_traces
from ssae.traces.files.rows import MAX_TEXT_SIZE

ROW = {"question": "Q?", "response": "One. It is 2.", "gold": 2}


def test_ids_are_unique_and_do_not_depend_on_the_folder(jsonl, tmp_path):
    for folder in ("here", "there/deeper"):
        jsonl(ROW | {"id": "x"}, ROW | {"id": "x"}, name=f"{folder}/a.jsonl")
        jsonl(ROW, name=f"{folder}/b.jsonl")
        jsonl(ROW, name=f"{folder}/more/b.jsonl")
        ids = [trace.id for trace in read_traces(tmp_path / folder)]
        assert ids == ["a.jsonl:x", "a.jsonl:x#2", "b.jsonl:0", "b.jsonl:0#2"]


def test_folders_patterns_and_lists(jsonl, tmp_path, warnings_of):
    files = [jsonl(ROW, name="a.jsonl"), jsonl({"problem": "P?", "solution": "It is 3."}, name="b.json")]
    jsonl("Notes.", name="README.md")
    assert read_traces(tmp_path) == read_traces(str(tmp_path / "*.json*")) == read_traces([*files, files[0]])
    assert "left out" in warnings_of(tmp_path)


@pytest.mark.parametrize("name", ["missing.jsonl", "data/missing.jsonl", "missing"])
def test_a_missing_file_is_not_taken_for_a_hub_data_set(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SSAEError, match=f"{name}: there is no such file"):
        read_traces(name)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"question": "Q?", "gold": 2}, "no 'response'"),
        ({"response": "It is 2."}, "no 'question'"),
        (ROW | {"question": " "}, "is empty"),
        (ROW | {"response": {"a": 1}}, "where text should be"),
        (ROW | {"response": "x" * (MAX_TEXT_SIZE + 1)}, "more than 2,000,000 characters"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_row_stops_the_read_or_is_skipped_and_counted(row, cause, jsonl):
    path = jsonl(ROW, "", row, ROW)
    with pytest.raises(SSAEError, match=f"data.jsonl, line 3: .*{cause}.*--skip-bad-rows"):
        read_traces(path)
    reader = TraceReader(path, ReadOptions(skip_bad_rows=True))
    assert [trace.id for trace in reader] == ["0", "2"]
    assert reader.summary.skipped_rows == 1


def test_skipping_every_row_is_an_error(jsonl):
    with pytest.raises(SSAEError, match=r"Every row is malformed.*line 1"):
        read_traces(jsonl('{"question"', '{"question"'), skip_bad_rows=True)


def test_a_row_of_another_shape_is_read_by_its_own_fields(jsonl, warnings_of):
    questions = [{"question": "Q?", "answer": "#### 2"}] * 120
    path = jsonl(
        *questions, {"question": "Q?", "answer": "1 + 1 = 2\n#### 2"}, {"query": "Q?", "output": "It is 2."}
    )
    assert [len(trace.steps) for trace in read_traces(path)[-3:]] == [0, 1, 1]
    assert "other fields than their file's first rows: 2" in warnings_of(path)


def test_a_second_pass_gives_the_same_and_does_not_warn_again(jsonl, caplog):
    reader = TraceReader(jsonl(ROW, "oops", ROW | {"response": None}), ReadOptions(skip_bad_rows=True))
    first, summary = list(reader), json.dumps(asdict(reader.summary))
    assert "line 2" in caplog.text and "Empty solutions" in caplog.text
    caplog.clear()
    assert (list(reader), json.dumps(asdict(reader.summary)), caplog.text) == (first, summary, "")
    assert (reader.summary.traces, reader.summary.steps, reader.summary.correct) == (2, 2, 1)


def test_the_limit_counts_traces_and_stops_before_a_later_fault(read):
    assert len(read({"question": "Q?", "samples": ["It is 1."] * 5}, "oops", limit=3)) == 3


def test_answers_can_be_left_out(read):
    (trace,) = read(ROW, answers=False)
    assert (len(trace.steps), trace.answer, trace.correct) == (2, None, None)


def test_half_a_character_cannot_reach_the_tokenizer(read):
    assert read(ROW | {"response": "Cut \ud83d"})[0].steps[0].text == "Cut \ufffd"


def test_a_separator_typed_in_a_shell_is_understood(read):
    (trace,) = read(ROW | {"response": "One.\nTwo.\n\nThree."}, step_separator="\\n\\n")
    assert len(trace.steps) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"limit": 0},
        {"split_by": "word"},
        {"step_separator": ""},
        {"text_encoding": "zip"},
        {"hub_split": "a"},
        {"x": 1},
    ],
)
def test_bad_options_are_refused(options, read):
    with pytest.raises(SSAEError):
        read(ROW, **options)


def test_a_question_hashes_the_same_however_it_is_typed():
    spellings = ["Zoë’s 2.5 pens.  How many?", "Question: zoe\u0308's\u00a0$2.5$ pens.\nHow many ?"]
    assert {question_hash(text) for text in spellings} == {12992180438848795288}  # Folds depend on it.
    assert len({question_hash(text) for text in ("Is it 2.5?", "Is it 25?", "Is it -25?")}) == 3


def test_half_a_character_cannot_reach_a_store_through_an_id_or_a_field(read):
    (trace,) = read(ROW | {"id": "a\ud83d", "\udc00": {"notes": ["b\ud83d"]}})
    assert (trace.id, trace.metadata) == ("a\ufffd", {"\ufffd": {"notes": ["b\ufffd"]}})


@pytest.mark.parametrize("field", ["response", "notes", "id"])
def test_deep_nesting_is_a_bad_row(field, read):
    deep = json.dumps(ROW | {field: "X"}).replace('"X"', "[" * 900 + "]" * 900)
    with pytest.raises(SSAEError, match=r"line 1: .*nested too deeply"):
        read(deep, ROW)
    assert len(read(deep, ROW, skip_bad_rows=True)) == 1


def solved(question, answer, field="solution"):
    return {"problem": question, field: f"It comes to \\boxed{{{answer}}}."}


def test_several_solutions_of_one_question_are_samples_and_not_gold(read, jsonl):
    traces = read(solved("A?", 12), solved("B?", 1), solved("A?", 12), solved("A?", 13))
    assert [(trace.gold, trace.correct) for trace in traces] == [(None, None)] * 4
    runs = [jsonl(solved("A?", answer), name=f"{answer}.jsonl") for answer in (12, 13)]
    assert [trace.gold for trace in read_traces(runs)] == [None, None]
    assert read(solved("A?", 12) | {"model": "m"})[0].gold is None


def test_one_repeat_among_reference_solutions_costs_only_its_own_gold(read):
    traces = read(*(solved(question, 1) for question in ("A?", "B?", "C?", "A?")))
    assert [trace.gold for trace in traces] == [None, "1", "1", None]
    assert read(*[solved("A?", 1, "gold_solution")] * 2)[1].gold == "1"
    assert read(*[solved("A?", 1)] * 2, gold_field="solution")[1].gold == "1"
