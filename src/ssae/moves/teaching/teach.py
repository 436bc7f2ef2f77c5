"""`teach`: open or begin a mark, give it its starts, and have steps labelled."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ssae import bundled, keywords
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import PathLike, require_replaceable
from ssae.llm import LLM, LLMConfig, optional_llm
from ssae.moves.teaching import starts
from ssae.moves.teaching.learning import THRESHOLD
from ssae.moves.teaching.mark import Mark
from ssae.moves.teaching.mark_file import MarkFile
from ssae.moves.teaching.model_labels import label_with
from ssae.moves.teaching.rereading import reread
from ssae.moves.teaching.sheets import TableAnswer, read_answers, require_sheet_name
from ssae.moves.teaching.teach_config import TeachConfig
from ssae.records import MARK_FORMAT
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.filters import Where, conditions_of, selected
from ssae.store.inputs import Inputs
from ssae.store.marks import MarkRecord
from ssae.store.tables import CodeStore
from ssae.validation import typed

if TYPE_CHECKING:
    import pandas as pd

    from ssae.sae.model import SSAE

_NAME = re.compile(r"\w[\w -]{0,59}")
_SHEET_STEPS, _MODEL_STEPS = 100, 300


def _read_earlier(path: Path | None, name: str) -> MarkRecord | None:
    if path is None:
        return None
    require_replaceable(path, "a mark", MARK_FORMAT.name.encode())
    if not (path.is_file() and path.stat().st_size):
        return None
    if (record := MarkRecord.read(path)).name != name:
        raise SSAEError(
            f"{path} holds the mark {record.name}, and not {name}. Give that name, or a new file."
        )
    return record


def _head_names(store: CodeStore) -> list[str]:
    """The moves and marks of the head that wrote the store."""
    columns = [name for name in ("move_probabilities", "mark_probabilities") if name in store.columns]
    return (
        [name for column in next(store.tables(columns)).columns for name in column.type.names]
        if columns
        else []
    )


def _head_of(name: str, store: CodeStore) -> str | None:
    """The identity of the store's head, which must know `name`."""
    if name not in (known := _head_names(store)):
        have = f"It has: {', '.join(known)}." if known else "It has no head."
        raise SSAEError(f"The model has no move or mark {name!r} to correct or audit. {have}")
    return store.info.head


def _threshold(name: str, inputs: Inputs, head: str | None) -> float:
    """A correction keeps the threshold of the head's mark."""
    if head is None:
        return THRESHOLD
    return inputs.head.marks.get(name, 0.5) if inputs.head else 0.5


def _begun(name: str, inputs: Inputs, store: CodeStore, builds_on_head: bool) -> MarkRecord:
    head = _head_of(name, store) if builds_on_head else None
    if not head and name in _head_names(store):
        log.info(
            f"The model has its own %s, which plays no part here. To build on it, add {flag('correct')}.",
            name,
        )
    return MarkRecord(name, store.info.model, threshold=_threshold(name, inputs, head), head=head)


def _follow_model(mark: Mark, file: MarkFile, inputs: Inputs) -> None:
    """Make an earlier mark one of the model that read the data, and of its present head."""
    record, store = file.record, mark.traces.store
    head = record.head and _head_of(record.name, store)
    if (record.model, record.head) == (store.info.model, head):
        return
    log.info("The mark %s is of another model or head, so it is fitted again from its labels.", record.name)
    file.change(
        model=store.info.model,
        head=head,
        threshold=_threshold(record.name, inputs, head),
        labels=reread(record.labels, inputs, mark.steps),
        weights=(),
        is_stale=True,
    )


def _take(answers: Sequence[TableAnswer], mark: Mark, config: TeachConfig) -> None:
    """A sheet's answers go where it was written for. An audit is drawn only once the mark has learned."""
    usual = "audit" if config.audit else "teach"
    mark.take_answers([answer for answer in answers if (answer.purpose or usual) == "teach"])
    if config.audit:
        mark.audit(config.count)
    mark.take_answers([answer for answer in answers if (answer.purpose or usual) == "audit"], is_audit=True)


def _have_labelled(mark: Mark, config: TeachConfig, llm: LLM | None) -> None:
    labelling = mark.audit() if config.audit else mark
    if llm is not None:
        count = mark.audit().size if config.audit else config.count or _MODEL_STEPS
        done = 0 if config.audit else sum(label.labeller == llm.name for label in mark.record.labels)
        label_with(llm, labelling, mark.record.description, count - done)
    if config.sheet:
        count = mark.audit().size if config.audit else config.count or _SHEET_STEPS
        log.info("%s has %d steps to label.", config.sheet, labelling.write_sheet(config.sheet, count))


@takes(Use, TeachConfig, LLMConfig)
def teach(
    data: Data,
    name: str,
    model: "SSAE | PathLike | None" = None,
    *,
    labels: "pd.DataFrame | PathLike | None" = None,
    examples: str | Sequence[str] = (),
    features: int | str | Sequence[int | str] = (),
    guesses: "pd.DataFrame | None" = None,
    where: Where = (),
    out: PathLike | None = None,
    **settings: "Unpack[keywords.TeachKeywords]",
) -> Mark:
    """Teach a mark: a behaviour of your own, which analyses then treat like `doubt`.

    It starts from any of `labels`, `examples`, `features`, `guesses`, `pattern` and `label_field`. Go on with
    `Mark.to_label` and `Mark.add_labels`, or with `llm`. On a store, only `examples` run the backbone.

    Args:
        data: Files, traces, a store or a run.
        name: The mark's name. The model's own move or mark of that name plays no part without `correct`.
        model: The model whose codes it learns from. A store needs none. Files get `think-small`.
        labels: A DataFrame, a CSV file or a workbook with `trace_id`, `step` and a true or false `label`.
        examples: Sentences that have the mark.
        features: Features, by number or label, whose strongest steps are guessed to have it.
        guesses: The `trace_id` and `step` of steps that probably have it, as `Discovery.labels` gives them.
        where: Conditions on the traces that it learns from, asks about and audits, such as "split=train".
        out: The mark's file, which follows every change. If it exists, teaching goes on from it.
        settings: The other flags of `ssae teach`, with underscores.
    """
    use, config, llm_config = typed(settings, Use, TeachConfig, LLMConfig)
    if not _NAME.fullmatch(name) or name.isdecimal():
        raise SSAEError(
            f"The name is {name!r}. Use up to 60 letters, digits, spaces, - and _, and no bare number."
        )
    start = starts.Starts.of(examples, config.pattern, features, guesses)
    if config.sheet:
        require_sheet_name(Path(config.sheet).expanduser())
    path = None if out is None else Path(out).expanduser()
    earlier = _read_earlier(path, name)
    has_start = start.is_given or labels is not None or config.label_field
    if not (earlier or has_start or config.correct or config.audit):
        raise SSAEError(
            f"Start {name} with {flag('examples')}, {flag('pattern')}, {flag('features')}, {flag('labels')} "
            f"or {flag('label_field')}."
        )
    if earlier and config.correct and not earlier.head:
        raise SSAEError(
            f"{path} holds a mark that was taught from nothing. Leave out {flag('correct')}, or give a new "
            "file."
        )
    description = config.description.strip() or (earlier.description if earlier else "")
    if (llm := optional_llm(llm_config, use.runtime)) and not description:
        raise SSAEError(f"A language model needs a {flag('description')} of the mark to label by.")

    conditions = conditions_of(where)
    inputs = Inputs.open(data, model, use, bundled.THINKING_MODEL)
    traces = selected(inputs, conditions)
    builds_on_head = config.correct or (config.audit and not start.is_given)
    record = earlier or _begun(name, inputs, traces.store, builds_on_head)
    file = MarkFile(replace(record, description=description), path)
    mark = Mark(file, inputs, traces, bool(conditions), config.keep_worse)
    _follow_model(mark, file, inputs)

    first = start.labels(inputs, mark.steps, file.record.labels) if start.is_given else []
    answers = starts.from_field(config.label_field, traces) if config.label_field else []
    answers += [] if labels is None else read_answers(labels, traces)
    if labels is not None and not answers:
        raise SSAEError("No row of the labels has a label. Write y or n in the column `label`.")
    if not (earlier or record.head or first or any(answer.label for answer in answers)):
        raise SSAEError(f"None of the labels is true, so there is nothing to learn {name} from.")
    mark.learn(first)
    if file.record.is_stale or config.keep_worse:
        mark.fit()
    _take(answers, mark, config)
    if file.record != earlier:
        file.change()
    _have_labelled(mark, config, llm)
    return mark
