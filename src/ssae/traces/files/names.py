"""The field names in common use. Within a group, an earlier name wins."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from ssae.traces.word_lists import word_list

CHAT_KEYS = word_list("messages conversations conversation chat dialogue dialog contents")
CHAT = CHAT_KEYS + word_list("body.messages request.messages request.contents params.messages")
QUESTION = word_list(
    "question problem problem_statement question_text problem_text query prompt instruction input inputs "
    "questions prompts s_question q doc.question doc.problem "
    "body.input body.prompt 问题 题目 题干 提问 输入 提示词 問題 題目"
)
# These also name a data set or hold a whole document, so they count only where nothing else does.
VAGUE_QUESTION = word_list("task text description")
# The question as the model was given it, where a row has that too.
WHOLE_PROMPT = word_list("full_prompt formatted_prompt prompt_text prompt input")
STEPS = word_list("steps solution_steps reasoning_steps response_steps cot_steps step_list 步骤")
SAMPLES = word_list(
    "samples responses outputs choices completions generations solutions candidates rollouts traces resps "
    "generated_responses model_outputs model_responses predictions answers response.choices "
    "response.body.choices "
    "response.candidates"
)
RESPONSE = word_list(
    "response completion output generation generated_text model_output model_response generated_solution "
    "assistant reply trace "
    "message 回答 模型回答 模型输出 回复 输出"
)
# A response if it is worked out; otherwise only a script's extracted answer.
VAGUE_RESPONSE = word_list("prediction pred model_answer generated_answer content traj trajectory rollout")
THINKING = word_list(
    "reasoning_content reasoning thinking thought thoughts reasoning_details thinking_blocks "
    "思考过程 思考 推理过程 思维链"
)
PLAINLY_REFERENCE = word_list(
    "reference_solution gold_solution ground_truth_solution canonical_solution gt_cot"
)
REFERENCE = (
    "solution",
    *PLAINLY_REFERENCE,
    *word_list(
        "worked_solution rationale cot chain_of_thought explanation answer target a 解答 解析 解题过程 答案"
    ),
)
MODEL = word_list("model model_name model_id generator 模型")
# Beside one of these, a solution is a model's work.
SAMPLED = MODEL + word_list("finish_reason temperature sample_id sample_idx sample_index")
CODE = word_list("code program")
PLAINLY_GOLD = word_list(
    "gold gold_answer ground_truth ground_truth_answer gt_answer expected_answer correct_answer "
    "reference_answer true_answer "
    "gts 标准答案 正确答案 参考答案 標準答案"
)
GOLD = PLAINLY_GOLD + word_list(
    "answer final_answer final_ans gt target reference expected answer_key l_solutions "
    "reward_model.ground_truth doc.answer solution a "
    "correct_option answer_letter answer_index 答案"
)
OPTIONS = word_list("options choices answer_choices 选项")
LABELS = word_list(
    "labels step_labels ratings step_ratings label first_error first_error_step first_wrong_step"
)
CORRECT = word_list("final_answer_correct is_correct correct correctness correctness_math_verify")
ID = word_list(
    "id unique_id uid uuid trace_id task_id problem_id question_id custom_id request_id idx 编号 序号"
)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """`name` without case, spaces or punctuation, so that " Final Answer" is `final_answer`."""
    return re.sub(r"[\W_]+", "", name).casefold() or name.strip()


def key_of(record: Mapping[str, Any], name: str) -> str | None:
    """How `record` spells `name`."""
    if name in record:
        return name
    wanted = plain(name)
    return next((key for key in record if plain(key) == wanted), None)


MISSING: Any = object()


def lookup(record: Any, name: str) -> Any:
    """The value of a field in any spelling, or MISSING. A dot reaches inside, and `*` is the first key."""
    if isinstance(record, list) and name.isdecimal():
        return record[int(name)] if int(name) < len(record) else MISSING
    if isinstance(record, dict) and name == "*":
        return next(iter(record.values()), MISSING)
    if isinstance(record, dict) and "*" not in name and (key := key_of(record, name)) is not None:
        return record[key]
    outer, dot, inner = name.partition(".")
    return lookup(lookup(record, outer), inner) if dot else MISSING


def is_filled(value: Any) -> bool:
    return value not in (MISSING, None, "", [])


def first_filled(record: Mapping[str, Any], names: Iterable[str]) -> str | None:
    """The key of the first of `names` that holds anything."""
    return _first_key(tuple(key for key, value in record.items() if value is not None), tuple(names))


@lru_cache(maxsize=1024)  # The rows of a file mostly have the same keys.
def _first_key(keys: tuple[str, ...], names: tuple[str, ...]) -> str | None:
    spellings = {plain(key): key for key in keys}
    return next((spellings[plain(name)] for name in names if plain(name) in spellings), None)


def listed(names: Iterable[str], most: int = 30) -> str:
    """Field names for a message."""
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
