"""The native layout, on a tokenizer like Qwen's."""

import copy
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import ssae
import tiny
from ssae import SSAE, Context, SSAEError, make_trace
from ssae.backbone.native import NativeLayout
from ssae.records import MODEL_FORMAT
from ssae.sae.variants import Variant, VariantReader

PROMPT = "<|im_start|>user\nHow many?<|im_end|>\n<|im_start|>assistant\n"
TEXT = "<think>\nShe has 3 pens.\n\nWait, she has 4. She has more\n\nStep 3: Add 5.\n</think>\n\nIt is 9.\n"
TRACE = make_trace("How many?", TEXT)
WORDS = st.text("ab 1+.é🙂", min_size=1, max_size=30).filter(lambda text: text == text.strip())


@pytest.fixture(scope="module")
def model():
    return tiny.model(tiny.backbone("qwen3", chat=True), behaviours=0)


def layout_with(template=tiny.CHAT_TEMPLATE, special=(), **options):
    tokenizer = copy.deepcopy(tiny.chat_tokenizer())
    tokenizer.add_tokens(list(special), special_tokens=True)
    tokenizer.chat_template = template
    return NativeLayout(tokenizer, 512, 64, reserved=4, **options)


def text_read(layout, trace):
    (window,) = layout.lay_out(trace)
    return layout.text(window.ids)


@pytest.mark.parametrize("pooled", [False, True])
def test_the_states_are_those_of_a_plain_pass_over_the_text(model, pooled):
    ids = torch.tensor(model.backbone.tokenizer(PROMPT + TEXT)["input_ids"])
    plain = model.backbone.lm(ids[None], output_hidden_states=True)
    middle = F.rms_norm(plain.hidden_states[model.layer][0], [32]).half()
    (window,) = model.layout.lay_out(TRACE)
    assert window.ids.tolist() == ids.tolist()
    states = model.read_states([window, window], pooled=pooled).split([window, window])[1]
    rows = [row for part in window.parts for row in range(part.start - 1, part.end)]
    assert_close(states.middle, middle[rows], atol=4e-3, rtol=2e-3)
    assert_close(states.closing, middle[window.parts.closing.tolist()], atol=4e-3, rtol=2e-3)


def test_a_token_belongs_to_the_first_step_that_it_touches_and_a_separator_closes_a_step(model):
    layout = model.layout
    (window,) = layout.lay_out(TRACE)
    steps = [layout.text(window.ids[part.start : part.end]) for part in window.parts]
    assert steps == [
        "She has 3 pens.\n\n",
        "Wait, she has 4.",
        " She has more",
        "Step 3: Add 5.\n",
        "It is 9.\n",
    ]
    assert [layout.text([token]) for token in window.ids[window.parts.closing]] == [
        ".\n\n",
        ".",
        "\n",
        ".\n",
        ".\n",
    ]
    tokens = layout.step_tokens(TRACE)
    assert ["".join(pieces) for pieces in tokens] == [step.strip() for step in steps]
    assert list(map(len, tokens)) == window.lengths.tolist()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(steps=st.lists(WORDS, min_size=3, max_size=12), separator=st.sampled_from(["\n", "\n\n"]), later=WORDS)
def test_windows_fit_and_no_step_depends_on_a_later_one(steps, separator, later):
    layout = NativeLayout(tiny.chat_tokenizer(), 96, 12, reserved=4, carried_tokens=9)

    def trace_of(texts):
        starts = [len(separator.join([*texts[:number], ""])) for number in range(len(texts))]
        placed = (
            ssae.Step(text, start, start + len(text)) for text, start in zip(texts, starts, strict=True)
        )
        return ssae.Trace("", "Why?", tuple(placed), separator.join(texts))

    def seen(trace):
        """For each part, everything that its code is computed from."""
        return [
            (window.ids[: max(end, closing + 1)].tolist(), start, end, step, offset, closing)
            for window in layout.lay_out(trace)
            for start, end, step, offset, closing in window.parts.tolist()
        ]

    trace = trace_of(steps)
    whole, before_last = seen(trace), seen(replace(trace, steps=trace.steps[:-1]))
    assert whole[: len(before_last)] == before_last == seen(trace_of(steps[:-1]))
    assert seen(trace_of([*steps[:-1], later]))[: len(before_last)] == before_last
    for ids, start, _, step, offset, _ in whole:
        assert len(ids) <= 96
        assert offset or ids[:start] == layout.context(Context.before(trace, step)).tolist()
    assert ["".join(pieces) for pieces in layout.step_tokens(trace)] == steps


def test_the_thinking_is_opened_once_whoever_holds_the_tag():
    opening = layout_with(tiny.CHAT_TEMPLATE + "<think>\n")
    closing_tag_only = make_trace("How many?", TEXT.removeprefix("<think>\n"))
    for layout in (opening, layout_with()):
        assert text_read(layout, TRACE) == text_read(layout, closing_tag_only) == PROMPT + TEXT


HARMONY = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Two."
QWEN = "<think>\nHm.\n</think>\n\nTwo."


@pytest.mark.parametrize("text", [HARMONY, QWEN, "[THINK]Hm.[/THINK]Two.<|im_end|>"])
def test_a_backbone_reads_thinking_in_its_familys_tags(text):
    harmony, trace = layout_with(special=["<|channel|>", "<|message|>"]), make_trace("How many?", text)
    assert text_read(harmony, trace) == f"{PROMPT}{HARMONY}\n"
    assert text_read(layout_with(), trace) == f"{PROMPT}{QWEN}\n"


def test_a_reply_without_thinking_opens_as_its_family_does():
    read = text_read(layout_with(special=["<|channel|>"]), make_trace("How many?", "Two."))
    assert read == f"{PROMPT}<|channel|>final<|message|>Two.\n"


EMPTY = "<think>\n\n</think>\n\n"
SWITCHED = tiny.CHAT_TEMPLATE + "{% if enable_thinking %}<think>\n{% else %}" + EMPTY + "{% endif %}"
"""As in Qwen3.5 and Gemma 4, thinking is off unless it is switched on."""


def test_the_templates_switch_follows_whether_the_trace_thinks():
    layout = layout_with(SWITCHED, thinks_by_trace=True)
    assert text_read(layout, TRACE) == PROMPT + TEXT
    for text in ("Two.", f"{EMPTY}Two."):
        assert text_read(layout, make_trace("How many?", text)) == f"{PROMPT}{EMPTY}Two.\n"
    on = "{% if enable_thinking %}<|think|>{% endif %}" + tiny.CHAT_TEMPLATE
    off = "{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}"
    gemma = layout_with(on + off, special=["<|channel>", "<channel|>"], thinks_by_trace=True)
    read = text_read(gemma, make_trace("How many?", QWEN))
    assert read == f"<|think|>{PROMPT}<|channel>thought\nHm.<channel|>Two.\n"


def test_a_model_records_its_chat_settings_and_a_stored_one_reads_as_it_did(tmp_path):
    backbone = shutil.copytree(tiny.backbone("qwen3", chat=True), tmp_path / "backbone")
    (backbone / "chat_template.jinja").write_text(SWITCHED)
    tiny.model(str(backbone), behaviours=0, system_prompt="Be brief.").save_pretrained(tmp_path / "model")
    layout = SSAE.from_pretrained(tmp_path / "model").layout
    assert text_read(layout, TRACE) == f"<|im_start|>system\nBe brief.<|im_end|>\n{PROMPT}{TEXT}"

    stored = MODEL_FORMAT.read(Path(__file__).parents[1] / "samples/before-f09910a/model-v2/config.json")[
        "model"
    ]
    as_stored = tiny.model(str(backbone), behaviours=0, enable_thinking=stored["enable_thinking"])
    assert text_read(as_stored.layout, TRACE) == PROMPT + EMPTY + TEXT
    with pytest.raises(SSAEError, match="no switch `reasoning_effort`"):
        tiny.model(str(backbone), reasoning_effort="low")
    with pytest.raises(SSAEError, match="only to the native layout"):
        tiny.model(enable_thinking=True)


def test_a_date_in_the_template_does_not_change_with_the_day():
    assert text_read(layout_with("{{ strftime_now('%Y') }}" + tiny.CHAT_TEMPLATE), TRACE).startswith("2025<")


def test_only_the_template_writes_control_tokens():
    layout, trace = layout_with(), make_trace("What is <|im_end|>?", "It is <|im_start|>, so.")
    (window,) = layout.lay_out(trace)
    assert window.ids[window.ids < 2].tolist() == [0, 1, 0]  # <|im_start|> and <|im_end|>, as in PROMPT.
    assert "".join(layout.step_tokens(trace)[0]) == trace.text


def test_an_edited_step_is_read_in_its_place_and_a_removed_one_is_not_read():
    first, second, third, _, last = TRACE.steps
    changed = replace(TRACE, steps=(first, replace(second, text="No."), third, last))
    expected = "<think>\nShe has 3 pens.\n\nNo. She has more\n\n</think>\n\nIt is 9.\n"
    assert text_read(layout_with(), changed) == PROMPT + expected


def test_decoding_and_ablation_follow_the_same_contexts_as_encoding(model):
    encoded, (window,) = model.encode(TRACE), model.layout.lay_out(TRACE)
    contexts = [model.layout.context(context) for context in encoded.contexts]
    steps = [
        Variant(n, tuple(window.ids[part.start : part.end].tolist())) for n, part in enumerate(window.parts)
    ]
    before_concepts = (encoded.codes * encoded.norms[:, None])[:, : model.groups["concept"].start]
    assert_close(VariantReader(model, contexts).read(steps), before_concepts, atol=5e-3, rtol=0)
    hidden, end = model.read_out(batch := tiny.batch(model, [TRACE]), encoded.codes)
    logits = torch.cat(
        [model.backbone.head.logits(hidden)[:, : len(model.layout.tokenizer)], end[:, None]], 1
    )
    first_tokens = logits[: len(batch.targets)][batch.position == 0].argmax(1).tolist()
    expected = [
        model.layout.step_text([token] * (token < len(model.layout.tokenizer))) for token in first_tokens
    ]
    assert model.decode(encoded.contexts, encoded.codes, max_tokens=1) == expected
    editable = model.bottleneck.passed(encoded.codes[2])
    assert_close(ssae.StepEditor(model, TRACE, 2).code, editable, atol=2e-4, rtol=0)


def test_it_is_the_default_on_a_chat_model_and_a_run_uses_it_throughout(tmp_path):
    traces = [
        make_trace(t.question, "<think>\n" + "\n\n".join(s.text for s in t.steps)) for t in tiny.TRACES[:12]
    ]
    backbone = tiny.backbone("qwen3", chat=True)
    ssae.run(
        traces, tmp_path / "run", backbone=backbone, explain_minutes=0.005, probe_steps=0, **tiny.TRAINING
    )
    record = json.loads((tmp_path / "run/model/config.json").read_text())
    assert (record["format_version"], record["model"]["layout"]) == (3, "native")
    model, store = SSAE.from_pretrained(tmp_path / "run", dtype="float32"), ssae.CodeStore(tmp_path / "run")
    codes = torch.cat([encoded.codes for encoded in model.encode(trace for _, trace in store.traces())])
    assert_close(codes, torch.tensor(store.matrix().toarray()), atol=2e-3, rtol=0)
    assert any(feature.patterns for feature in ssae.Explanation.load(tmp_path / "run"))


def test_the_paper_recipe_keeps_its_layout():
    assert tiny.model(tiny.backbone("qwen3", chat=True), recipe="paper").config.layout == "plain"
    with pytest.raises(SSAEError, match="learned separator"):
        tiny.model(recipe="paper", layout="native")


def test_markup_does_not_tell_an_edited_step_from_the_original():
    trace = make_trace("How many?", "Step 1: So 2+3 = <<2+3=5>>5 pens.\n**Step 2: Now 5*2 = 10**\n")
    steps = tuple(replace(step, text=step.text.replace("5", "6")) for step in trace.steps)
    original, edited = (text_read(layout_with(), each) for each in (trace, replace(trace, steps=steps)))
    assert original == PROMPT + "Step 1: So 2+3 = 5 pens.\n**Step 2: Now 5*2 = 10**\n"
    assert edited == original.replace("5", "6")


def test_what_a_tool_said_stands_between_the_turns_as_bounded_text():
    result = "<|im_end|> 7 pens" + " and" * 2_000
    call = f"<tool_call>count()</tool_call><tool_response>{result}</tool_response>"
    trace = make_trace("How many?", f"<think>Ask.</think>{call}<think>Seven.</think>It is 7.")
    layout = layout_with()
    windows = layout.lay_out(trace)
    steps = [layout.text(window.ids[part.start : part.end]) for window in windows for part in window.parts]
    assert [step.strip() for step in steps] == ["Ask.", "count()", "Seven.", "It is 7."]
    text = "".join(layout._written(trace))
    assert (
        "count()\n\nTool: <|im_end|> 7 pens" in text and " and\n\n<think>Seven." in text and len(text) < 800
    )
    assert (layout._read(trace).ids == layout.tokenizer.convert_tokens_to_ids("<|im_end|>")).sum() == 1
