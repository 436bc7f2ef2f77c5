"""What a step of thinking can be seen to do, and the wording that shows it.

The cue words are those of `traces.steps.cues`. Each expression is for RE2. It is matched in any letter
case, and without the step's bullet or emphasis.
"""

from typing import NamedTuple

from ssae.traces.steps import cues
from ssae.traces.steps.cues import INTENT, LEAD, NOT, OPERATOR

MOVE_NAMES = {
    "read": "goes over the question",
    "analyze": "reasons about the problem",
    "plan": "says what comes next",
    "implement": "works something out",
    "explore": "tries out an idea",
    "verify": "works on a check",
    "monitor": "remarks on its thinking",
    "answer": "gives the answer",
}
MARK_NAMES = {"doubt": "voices doubt", "backtrack": "backtracks", "checking": "is part of a check"}


class Act(NamedTuple):
    wording: str
    moves: str = ""
    """The moves that its steps make. Where moves are known and say otherwise, the wording misleads."""
    needs_moves: bool = False
    """Whether the wording alone is too little, so that a step must also make one of those moves."""
    is_vague: bool = False


_QUANTITY = r"^[^=+*×\\?]*\d[^=+*×\\?]*$"

ACTS = {
    "takes up the problem": Act(
        r"^(ok|okay|alright)\b.*\b(problem|question|figure out|need to|have|user)\b", "read plan monitor"
    ),
    "quotes the question": Act(
        r"\b(problem|question|statement|text|prompt|it|user)( \w+)? (says|said|states|mentions|specifies)\b"
        r'|: ["“]|["”]$',
        "read verify",
    ),
    "states the goal": Act(
        r"\b(asks|asking|asked|goal|task is|question is)\b"
        r"|\b(need|want|have) to (find|figure out|determine|know|show|prove)\b",
        "read plan",
    ),
    "restates a given": Act(rf"\b(given|we have|we know|told)\b|{_QUANTITY}", "read", needs_moves=True),
    "states a quantity": Act(_QUANTITY, is_vague=True),
    "explains in prose": Act(r"^[^\d=?]{90,}$", "analyze", is_vague=True),
    "notes how things stand": Act(r"\b(now|currently|still|initially)\b.* (is|are|has|have)\b"),
    "goes back to the question": Act(
        rf"{INTENT}.*\b(re-?read|read|parse|go back|look (back|again))\b", "read verify monitor plan"
    ),
    "recalls a fact": Act(
        r"\b(recall|remember|formula|theorem|by definition|known|in general|typically|usually)\b", "analyze"
    ),
    "names a variable": Act(r"\b(denote|define|let \S+ (be|=|represent)|let's (call|say)|where \S+ is)"),
    "makes a supposition": Act(
        rf"{LEAD}(if|suppose|assum\w+|let's (assume|suppose|say)|when|in that case)\b"
    ),
    "gives a reason": Act(rf"{LEAD}(because|since|given that|as|(that's|this is) because)\b"),
    "draws a conclusion": Act(cues.CONCLUDES),
    "raises an objection": Act(r"^(wait\W+)?(but|however|although|yet)\b"),
    "gives an example": Act(r"\b(for (example|instance)|e\.g\.|such as)"),
    "takes the next case": Act(rf"{LEAD}(similarly|likewise|case|for|option|next|second|third)\b"),
    "moves on": Act(r"^(now|next|then|finally|moving on|after that)\b"),
    "takes the first step": Act(
        r"^((so|okay|alright)\W+)?(first|to (start|begin)|start\w*|let's (start|begin))\b"
    ),
    "announces the next step": Act(rf"{INTENT}.*({cues.TASK}|\b(start|conside|look|try|do\b|work))", "plan"),
    "announces a calculation": Act(
        rf"{INTENT}.*\b(comput|calculat|add|subtract|multipl|divi[ds])", "plan verify"
    ),
    "says how to find something": Act(rf"{LEAD}to \w+|\b(can|need to) (use|find|calculate|convert)", "plan"),
    "calculates": Act(rf"[\d)}}]\s*{OPERATOR}\s*\\?[$(]?\d", "implement verify"),
    "sets up a calculation": Act(rf"^[^=]*\d\s*{OPERATOR}\s*[$(]?[\d.,]+\W*$", "implement verify"),
    "adds up a total": Act(r"\b(total|together|sum|adding)\b.*\d", "implement verify"),
    "writes an equation": Act(r"=|\\equiv|≡", "implement analyze verify"),
    "applies an operation": Act(LEAD + cues.OPERATION),
    "leads into what follows": Act(r":[\s*_]*$"),
    "floats another reading": Act(
        r"\b(maybe|perhaps|alternatively|or|unless|could|might)\b.*"
        r"\b(mean[st]?|interpret\w*|intend\w*|typo|trick|refer\w*|question|problem)\b",
        "explore",
    ),
    "floats another approach": Act(cues.OTHER_APPROACH, "explore verify"),
    "offers an alternative": Act(cues.OFFERS_ALTERNATIVE, "explore verify"),
    "floats a guess": Act(cues.GUESSES, "explore"),
    "settles on a view": Act(r"\bi (think|believe|guess|'ll go with)\b|\bi'm (\w+ )?(sure|confident)"),
    "asks itself a question": Act(r"\?\W*$"),
    "announces a check": Act(cues.ANNOUNCES_CHECK, "verify"),
    "agrees that a result holds": Act(cues.AGREES, "verify monitor"),
    "rejects an idea": Act(cues.REJECTS_IDEA),
    "notes what is missing": Act(
        rf"{NOT} (\w+ )?(mention|specif|give|provid|say|stat|tell|enough)"
        r"|\b(no|without) (\w+ )?(information|mention)|\bmissing\b"
    ),
    "suspects a mistake": Act(cues.SUSPECTS_MISTAKE),
    "admits confusion": Act(cues.IS_CONFUSED),
    "corrects itself": Act(rf"{cues.RETRACTS}|^((but|oh|hmm+|actually)\W+)+no\b|\bi meant"),
    "interrupts itself": Act(cues.INTERRUPTS),
    "hesitates": Act(r"^(hmm+|um+|uh+|huh|well|wait|ok|okay|alright)\W*(\w+\W*){0,3}$", "monitor"),
    "pauses to think": Act(cues.PAUSES, "monitor plan"),
    "states the answer": Act(cues.STATES_ANSWER, "answer"),
    "boxes the answer": Act(r"\\boxed", "answer"),
    "heads the final answer": Act(cues.HEADS_ANSWER, "answer"),
    "sums up": Act(
        r"\b(in (summary|conclusion|short)|to (summari[sz]e|recap|sum up)|putting it all|overall)\b"
    ),
    "writes a heading": Act(r"^(step \d+|solution|explanation)\b|^[^.=]{3,60}(\*\*:?|:\*\*)\s*$"),
    "writes a program": Act(r"```|^(def|class|import|return|elif|print|#include)\b|;\s*$"),
    "writes a bare sign": Act(r"^[^\pL\d]*$"),
}

MANNERS = {
    "in a few words": r"^\S+(\s+\S+){0,5}\s*$",
    "at length": r"(?s)^.{110}",
    "with numbers": r"\d",
    "without numbers": r"^\D*$",
    "in symbols": r"[α-ωħ²₀∂∫√]|\b[a-z](_|\^|\s*=)",
    "with operations in words": r"\d (plus|minus|times|divided by|multiplied by) ",
    "in LaTeX": r"\\[(\[a-z]",
    "after a label": r"^[^:]{2,40}:\W*\s\S",
    "quoting words": r'["“].+["”]',
    "with a negation": rf"{NOT}|\b(no|never|without)\b",
    "under a condition": r"\b(if|unless|assuming)\b",
    "with a reason": cues.GIVES_REASON,
    "about the question itself": r"\b(problem|question|riddle|puzzle)\b",
    "in bare arithmetic": r"^[^\pL]*\d[^\pL]*((is|plus|minus|times|equals)[^\pL]+)*$",
}
"""How a step is worded. These only tell apart behaviours that do the same."""
