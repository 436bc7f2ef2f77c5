"""The logs of evaluation tools, batch APIs and trainers, each as one entry of `FORMATS`.

An entry renames a tool's fields to the usual ones, which `layout` then recognises like any other file's.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from ssae.errors import SSAEError
from ssae.traces.files import names
from ssae.traces.files.printed_lists import parsed
from ssae.traces.files.rows import Record


@dataclass(frozen=True)
class Format:
    """How one tool writes its rows."""

    name: str
    marks: str
    """The fields by which a row is known as this tool's."""
    fields: dict[str, str]
    """For each usual name, the tool's fields that may hold it. The first that is filled counts."""
    drop: str = ""
    """Fields that repeat the others, or are too bulky to keep."""
    path: str = ""
    """A pattern for the file's path, whose named groups become fields."""
    mend: Callable[[Record], Record] = lambda row: row
    """What renaming cannot do. It sees the new fields and the tool's own."""
    is_batch: bool = False
    """Whether the questions are in another file."""

    def convert(self, record: Record, path: str, kept: Collection[str] = ()) -> Record:
        """`record` under the usual names. The fields in `kept` stay, since a flag names them."""
        match = re.search(self.path, path)
        row = record | {name: value for name, value in (match.groupdict() if match else {}).items() if value}
        moved = set(self.drop.split())
        for name, sources in self.fields.items():
            found = ((source, names.lookup(record, source)) for source in sources.split())
            if filled := next((pair for pair in found if names.is_filled(pair[1])), None):
                moved.add(filled[0])
                row[name] = filled[1]
        moved -= {*self.fields, *kept}
        return {name: value for name, value in self.mend(row).items() if name not in moved}


def _mend_harness(row: Record) -> Record:
    if isinstance(names.lookup(row, "resps.0.0"), list):
        raise SSAEError("The task scored given choices, and generated no text. Run a generate_until task.")
    return row


def _mend_inspect(row: Record) -> Record:
    gold = row.get("gold")
    return row | {
        "id": row["id"] if str(row["epoch"]) == "1" else f"{row['id']}/{row['epoch']}",
        "gold": gold[0] if isinstance(gold, list) else gold,  # Any one of several targets is right.
        "response": row["messages"] or "",
    }


def _mend_lighteval(row: Record) -> Record:
    index = row.get("gold_index")
    index = index[0] if isinstance(index, list) and index else index
    golds = parsed("gold", row["gold"]) if isinstance(row.get("gold"), str) else row.get("gold")
    choices = row.pop("choices", None)
    if isinstance(choices, list) and isinstance(index, int) and 0 <= index < len(choices):
        golds = choices[index]
        row |= {"options": choices} if len(choices) > 2 else {}
    return row | {"gold": golds[0] if isinstance(golds, list) and golds else golds}


def _mend_openai(row: Record) -> Record:
    """A `response` that is still an object is the HTTP envelope, whose text has been taken out."""
    return {
        key: value for key, value in row.items() if key != "response" or not isinstance(value, dict | None)
    }


def _mend_helm(row: Record) -> Record:
    """Every reference is an option, and the right ones are tagged."""
    references = [item for item in row["instance"].get("references") or () if isinstance(item, dict)]
    texts = [names.lookup(item, "output.text") for item in references]
    right = [
        text for text, item in zip(texts, references, strict=True) if "correct" in (item.get("tags") or ())
    ]
    # The letters under which the options were shown, which may be in another order.
    options = list((row.get("output_mapping") or {}).values())
    samples = [
        {key: value for key, value in sample.items() if key != "tokens"}
        for sample in row.get("samples") or ()
    ]
    return (
        row
        | {"gold": right[0] if right else None, "samples": samples}
        | ({"options": options} if options else {})
    )


def _mend_smolagents(row: Record) -> Record:
    """Its memory, step by step, as the chat that it stands for."""
    chat: list[Record] = []
    for step in row["steps"]:
        words = step.get("model_output") or step.get("plan")
        calls = None if step.get("code_action") else step.get("tool_calls")
        result = step.get("observations") or names.lookup(step, "error.message")
        if "task" in step:
            chat.append({"role": "user", "content": step["task"]})
        elif words or calls:
            chat.append({"role": "assistant", "content": words, "tool_calls": calls})
        if names.is_filled(result):
            chat.append({"role": "tool", "content": result})
    return row | {"messages": chat}


def _mend_opentelemetry(row: Record) -> Record:
    """Older instrumentations number the messages in the attributes' names: `gen_ai.prompt.0.role`."""
    attributes = row["attributes"] if isinstance(row["attributes"], dict) else {}
    chats: dict[str, dict[int, Record]] = {}
    for name, value in attributes.items():
        if part := re.fullmatch(r"gen_ai\.(prompt|completion)\.(\d+)\.(\w+)(?:\.(\d+)\.(\w+))?", name):
            side = "question" if part[1] == "prompt" else "response"
            message = chats.setdefault(side, {}).setdefault(int(part[2]), {"role": "assistant"})
            if not part[4]:
                message[part[3]] = value
            elif part[3] == "tool_calls":
                message.setdefault("calls", {}).setdefault(part[4], {})[part[5]] = value
    for chat in chats.values():
        for message in chat.values():
            message.setdefault("tool_calls", list(message.pop("calls", {}).values()))
    return {side: [chat[number] for number in sorted(chat)] for side, chat in chats.items()} | row


def _inside(holders: str, keys: str) -> str:
    return " ".join(f"{holder}.{key}" for holder in holders.split() for key in keys.split())


_ASKED = "messages question problem input query prompt"
_OPENAI_BATCH = Format(
    "OpenAI's batch output",
    marks="custom_id response error",
    fields={
        "id": "custom_id",
        "samples": "response.body.choices",
        "response": "response.body.output",
        "model": "response.body.model",
        "finish_reason": "response.body.incomplete_details.reason",
    },
    drop="error",
    mend=_mend_openai,
    is_batch=True,
)
_BEDROCK_BATCH = Format(
    "Bedrock's batch output",
    marks="modelInput modelOutput",
    fields={
        "id": "recordId",
        "question": _inside("modelInput", f"{_ASKED} inputText"),
        "response": "modelOutput.results.0.outputText modelOutput",
        "finish_reason": "modelOutput.results.0.completionReason",
    },
    drop="modelInput modelOutput",
)
_LANGSMITH = Format(
    "LangSmith",
    marks="run_type inputs outputs",
    fields={
        "question": f"{_inside('inputs', _ASKED)} inputs.*",
        "response": f"{_inside('outputs', 'messages generations.0.0 choices.0 output')} outputs.*",
        "span_kind": "run_type",
    },
    drop="inputs outputs",
)
_LANGFUSE = Format(
    "Langfuse",
    marks="type input output traceId",
    fields={"question": "input", "response": "output", "trace_id": "traceId", "span_kind": "type"},
)
_OPENTELEMETRY = Format(
    "OpenTelemetry",
    marks="attributes name start_time",
    fields={
        "question": _inside("attributes", "gen_ai.input.messages input.value"),
        "response": _inside("attributes", "gen_ai.output.messages output.value"),
        "trace_id": "context.trace_id traceId",
        "span_kind": _inside("attributes", "gen_ai.operation.name openinference.span.kind"),
    },
    mend=_mend_opentelemetry,
)
TRACING_TOOLS = (_LANGSMITH.name, _LANGFUSE.name, _OPENTELEMETRY.name)
"""Their rows are spans, of which `spans` makes runs."""
_HARNESS_QUESTION = _inside("doc", "question problem input query prompt")
FORMATS = (
    _OPENAI_BATCH,
    replace(_OPENAI_BATCH, marks="custom_id response.body"),
    _BEDROCK_BATCH,
    replace(_BEDROCK_BATCH, marks="modelInput error", is_batch=True),  # A request that failed.
    Format(
        "Anthropic's batch output",
        marks="custom_id result.type",
        fields={
            "id": "custom_id",
            "response": "result.message.content",
            "model": "result.message.model",
            "finish_reason": "result.message.stop_reason",
        },
        drop="result",
        is_batch=True,
    ),
    Format(
        "lm-evaluation-harness",
        marks="doc_id doc resps",
        fields={
            "id": "doc_id",
            "question": f"{_HARNESS_QUESTION} arguments.gen_args_0.arg_0 arguments.0.0",
            "gold": "target doc.answer",
            "options": "doc.choices doc.options",
            "score": "exact_match math_verify acc",
        },
        drop="arguments",
        path=r"(?:(?P<model>[^/]+__[^/]+)/)?samples_(?P<task>[^/]+)_\d{4}-\d\d-\d\dT[^/]*$",
        mend=_mend_harness,
    ),
    Format(
        "Inspect",
        marks="id epoch input target messages",
        fields={
            "question": "input",
            "gold": "target",
            "options": "choices",
            "model": "eval.model output.model",
            "task": "eval.task",
            "score": "scores.*.value",
            "finish_reason": "output.choices.0.stop_reason",
        },
        drop="eval messages output target choices events events_data timelines attachments store",
        mend=_mend_inspect,
    ),
    Format(
        "lighteval",
        marks="doc.query model_response",
        fields={
            "id": "doc.id",
            "question": "doc.query",
            "samples": "model_response.text",
            "reasoning": "model_response.reasonings",
            "choices": "doc.choices",
            "gold_index": "doc.gold_index",
            "task": "doc.task_name",
            "score": "metric.*",
        },
        drop="doc model_response",
        path=r"details/(?P<model>(?:[^/]+/)?[^/]+)/\d{4}-[^/]+/details_[^/]+$",
        mend=_mend_lighteval,
    ),
    Format(
        "lighteval",  # Before its rows were nested.
        marks="example full_prompt predictions gold",
        fields={"question": "example", "samples": "predictions", "score": "metrics.*"},
        drop="full_prompt instruction input_tokens cont_tokens pred_logits",
        path=r"details/(?P<model>(?:[^/]+/)?[^/]+)/\d{4}-[^/]+/details_(?P<task>[^/]+)_\d{4}-[^/]+$",
        mend=_mend_lighteval,
    ),
    Format(
        "OpenCompass",
        marks="origin_prompt prediction",
        fields={"question": "origin_prompt", "response": "prediction"},
        path=r"predictions/(?P<model>[^/]+)/(?P<task>[^/]+?)(?:_\d+)?\.jsonl?$",
    ),
    Format("verl", marks="input output score step", fields={"gold": "gts"}),
    Format(
        "evalscope",
        marks="index sample_score.score",
        fields={
            "id": "index",
            "response": "messages sample_score.score.prediction",
            "score": "sample_score.score.value.*",
        },
        drop="sample_score",
        path=r"reviews/(?P<model>[^/]+)/(?P<task>[^/]+)\.jsonl$",
    ),
    Format(
        "evalscope",  # Its predictions, before they are scored.
        marks="index model_output.choices messages",
        fields={"id": "index", "question": "messages", "samples": "model_output.choices"},
        drop="model_output",
    ),
    Format(
        "evalscope",  # Before 1.0.
        marks="raw_input choices",
        fields={
            "question": _inside("raw_input", _ASKED),
            "gold": "choices.0.review.gold raw_input.answer raw_input.target",
            "options": "raw_input.choices raw_input.options",
            "samples": "choices",
        },
    ),
    Format(
        "HELM",
        marks="instance.input request result",
        fields={
            "id": "instance.id",
            "question": "instance.input.text",
            "samples": "result.completions",
            "model": "request.model",
        },
        drop="instance request result output_mapping",
        mend=_mend_helm,
    ),
    Format(
        "ATIF",
        marks="schema_version agent steps",
        fields={"id": "session_id", "messages": "steps", "model": "agent.model_name"},
        drop="agent",
    ),
    Format(
        "SWE-agent",
        marks="trajectory history",
        fields={"messages": "history", "exit_status": "info.exit_status"},
        drop="trajectory replay_config",
    ),
    Format(
        "mini-swe-agent",
        marks="trajectory_format messages",
        fields={"id": "instance_id", "exit_status": "info.exit_status"},
    ),
    Format(
        "smolagents",
        marks="steps.0.task steps.1.model_output_message",
        fields={},
        drop="steps output",
        mend=_mend_smolagents,
    ),
    _LANGSMITH,
    _LANGFUSE,
    replace(_LANGFUSE, marks="type input output trace_id start_time"),  # Its export to blob storage.
    _OPENTELEMETRY,
    replace(_OPENTELEMETRY, marks="attributes name context.trace_id"),
    replace(_OPENTELEMETRY, marks="attributes traceId spanId"),
    Format(
        "s1K-1.1",
        marks="deepseek_attempt deepseek_thinking_trajectory",
        fields={"response": "deepseek_attempt", "reasoning": "deepseek_thinking_trajectory"},
    ),
)
_MARKS = [
    (entry, {mark.partition(".")[0] for mark in entry.marks.split()}, entry.marks.split())
    for entry in FORMATS
]


def format_of(record: Record) -> Format | None:
    """The tool that wrote `record`, if it is one of `FORMATS`."""
    for entry, keys, marks in _MARKS:
        if keys <= record.keys() and all(names.lookup(record, mark) is not names.MISSING for mark in marks):
            # Text for a response shows a row that the user has already joined and flattened.
            return None if entry.is_batch and isinstance(record.get("response"), str) else entry
    return None


def with_inspect_header(header: Any, sample: Any) -> Any:
    """A sample of an Inspect log, with the task and the model that only the log's header names."""
    found = {name: names.lookup(header, f"eval.{name}") for name in ("task", "model")}
    about = {name: value for name, value in found.items() if names.is_filled(value)}
    return sample | {"eval": about} if isinstance(sample, dict) else sample
