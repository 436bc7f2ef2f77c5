import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

import tiny
from ssae import Context, Step, Trace
from ssae.backbone.layout import TokenLayout, by_length
from ssae.traces import Message

TEXT = st.text("ab 1+=.\né先🙂", max_size=40)


def trace_of(question, steps):
    return Trace("", question, tuple(map(Step, steps)))


@pytest.fixture(scope="module")
def layout():
    return TokenLayout(
        AutoTokenizer.from_pretrained(tiny.backbone("llama")), window=64, part_tokens=12, reserved=4
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(question=TEXT, steps=st.lists(TEXT, min_size=1, max_size=12))
def test_windows_fit_hold_every_token_once_and_depend_on_the_context_alone(layout, question, steps):
    windows = layout.lay_out(trace_of(question, steps))
    found = [[] for _ in steps]
    for window in windows:
        assert len(window.ids) + 4 <= 64
        head = windows[0].parts.start[0] - 1
        assert np.array_equal(window.ids[:head], windows[0].ids[:head])
        for start, end, number, offset, _ in window.parts.tolist():
            assert offset == len(found[number])
            found[number] += window.ids[start:end].tolist()
            if offset == 0:
                assert (
                    window.ids[:start].tolist() == layout.context(Context(question, steps[:number])).tolist()
                )
    assert found == layout.tokenize(steps)
    assert [("".join(p), len(p)) for p in layout.pieces(steps)] == list(
        zip(steps, map(len, found), strict=True)
    )


@pytest.mark.parametrize(("kind", "openings"), [("llama", 1), ("gpt2", 0)])
def test_a_bos_opens_the_window_and_is_in_no_step(kind, openings):
    layout = TokenLayout(AutoTokenizer.from_pretrained(tiny.backbone(kind)), 512, 64)
    (window,) = layout.lay_out(trace_of("Why?", ["So.", "Print <s> and <|endoftext|> as they are."]))
    assert (window.ids == 0).sum() == openings
    assert 1 not in window.ids
    assert [layout.text(window.ids[part.start : part.end]) for part in window.parts] == [
        "So.",
        "Print <s> and <|endoftext|> as they are.",
    ]


def test_batches_stay_within_their_tokens():
    assert list(by_length([5, 50, 4, 6, 10], 20)) == [[2, 0, 3], [4], [1]]


@pytest.mark.parametrize(("carried", "repeated"), [(None, 20), (500, 20), (11, 8), (3, 3)])
def test_a_later_window_repeats_the_latest_whole_steps_that_fit(layout, carried, repeated):
    later = TokenLayout(layout.tokenizer, 64, 12, carried_tokens=carried).lay_out(
        trace_of("????", ["???"] * 30)
    )[1]
    assert later.parts.start[0] - 1 - later.question_tokens == repeated


@pytest.mark.parametrize("words", [1, 5_000])
def test_a_bounded_part_of_what_a_tool_said_is_read_before_a_step_and_is_in_no_part(layout, words):
    said = (Message("tool", "a " * words + "b"),)
    steps = (Step("1", context=said), Step("1+1"), Step("=", context=said))
    windows = layout.lay_out(Trace("", "?", steps))
    parts = [(window, part) for window in windows for part in window.parts]
    assert [layout.text(window.ids[part.start : part.end]) for window, part in parts] == ["1", "1+1", "="]
    window, part = parts[-1]
    assert layout.text(window.ids[part.start - 2 : part.start - 1]).endswith("b")
    assert all(len(window.ids) + 4 <= 64 and window.parts.end[-1] == len(window.ids) for window in windows)
