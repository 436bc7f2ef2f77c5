"""The plain instructions that steering has to beat. They are model-written, and were not tuned."""

from typing import NamedTuple


class Instructions(NamedTuple):
    more: str
    less: str


INSTRUCTIONS = {
    "read": Instructions(
        "Restate what the question gives and what it asks, and go back to it as you work.",
        "Do not restate the question or its givens.",
    ),
    "analyze": Instructions(
        "Before you calculate, explain which facts and relations apply, and what follows from them.",
        "Do not explain your reasoning. Only calculate.",
    ),
    "plan": Instructions(
        "Before each calculation, say in a sentence of its own what you will do next.",
        "Do not announce what you will do. Just do it.",
    ),
    "implement": Instructions(
        "Write out every calculation in full, one to a line.",
        "Write out as few calculations as you can.",
    ),
    "explore": Instructions(
        "As you work, consider other readings of the question and other ways to solve it.",
        "Keep to one reading of the question and one approach. Do not consider alternatives.",
    ),
    "verify": Instructions(
        "Check each result by working it out again, or by putting it back into the question.",
        "Do not check or re-derive any result.",
    ),
    "monitor": Instructions(
        'Think aloud, and pause often with remarks such as "Hmm, let me think."',
        "Do not pause, hesitate or remark on your own thinking.",
    ),
    "answer": Instructions(
        "State your answer as soon as you have it, and again at the end.",
        "State the answer only once, at the very end.",
    ),
    "checking": Instructions(
        "Once you have a result, go over the work again, or solve the problem a second way to be sure.",
        "Once you have a result, keep it. Do not go over the work again or solve the problem a second way.",
    ),
    "doubt": Instructions(
        "Question yourself as you work. Say what you are unsure of, and where you may have made a mistake.",
        "Be confident. Do not voice doubts or second-guess yourself.",
    ),
    "backtrack": Instructions(
        "When a step or an approach looks wrong, say so, take it back and try another.",
        "Never take back a step or change your approach.",
    ),
}
