"""What a step of thinking can be seen to do, and the wording that shows it.

Each expression is for RE2. It is matched in any letter case, and without the step's bullet or emphasis.
"""

from typing import NamedTuple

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
MARK_NAMES = {"doubt": "voices doubt", "backtrack": "backtracks"}


class Act(NamedTuple):
    wording: str
    moves: str = ""
    """The moves that its steps make. Where moves are known and say otherwise, the wording misleads."""
    needs_moves: bool = False
    """Whether the wording alone is too little, so that a step must also make one of those moves."""
    is_vague: bool = False


_LEAD = r"^((so|but|and|now|then|well|ok|okay|alright|wait|hmm+|oh|ah|actually|again|also|first|next)\W+)*"
_INTENT = r"\b(let me|let's|let us|(i|we)('ll|'d| will| should| need to| have to| must| can| want to))\b"
_CHECK = r"\b((double|cross|re)[- ]?check|check|verify|confirm|make sure|ensure|test|validate|recalculate)"
_NOT = r"(\bnot|n't|\bcannot)\b"
_OPERATOR = r"([-+*/×÷^]|\\times|\\cdot|\\div|plus|minus|times|divided by|multiplied by)"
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
        rf"{_INTENT}.*\b(re-?read|read|parse|go back|look (back|again))\b", "read verify monitor plan"
    ),
    "recalls a fact": Act(
        r"\b(recall|remember|formula|theorem|by definition|known|in general|typically|usually)\b", "analyze"
    ),
    "names a variable": Act(r"\b(denote|define|let \S+ (be|=|represent)|let's (call|say)|where \S+ is)"),
    "makes a supposition": Act(
        rf"{_LEAD}(if|suppose|assum\w+|let's (assume|suppose|say)|when|in that case)\b"
    ),
    "gives a reason": Act(rf"{_LEAD}(because|since|given that|as|(that's|this is) because)\b"),
    "draws a conclusion": Act(r"^(so|therefore|thus|hence|consequently|(that|this|which) (means|implies))\b"),
    "raises an objection": Act(r"^(wait\W+)?(but|however|although|yet)\b"),
    "gives an example": Act(r"\b(for (example|instance)|e\.g\.|such as)"),
    "takes the next case": Act(rf"{_LEAD}(similarly|likewise|case|for|option|next|second|third)\b"),
    "moves on": Act(r"^(now|next|then|finally|moving on|after that)\b"),
    "takes the first step": Act(
        r"^((so|okay|alright)\W+)?(first|to (start|begin)|start\w*|let's (start|begin))\b"
    ),
    "announces the next step": Act(
        rf"{_INTENT}.*\b(comput|calculat|find|solv|writ|use|start|break|simplif|plug|substitut|figur|determin"
        r"|add|subtract|multipl|divid|set|list|convert|conside|look|try|do\b|express|work)\w*",
        "plan",
    ),
    "announces a calculation": Act(
        rf"{_INTENT}.*\b(comput|calculat|add|subtract|multipl|divi[ds])", "plan verify"
    ),
    "says how to find something": Act(rf"{_LEAD}to \w+|\b(can|need to) (use|find|calculate|convert)", "plan"),
    "calculates": Act(rf"[\d)}}]\s*{_OPERATOR}\s*\\?[$(]?\d", "implement verify"),
    "sets up a calculation": Act(rf"^[^=]*\d\s*{_OPERATOR}\s*[$(]?[\d.,]+\W*$", "implement verify"),
    "adds up a total": Act(r"\b(total|together|sum|adding)\b.*\d", "implement verify"),
    "writes an equation": Act(r"=|\\equiv|≡", "implement analyze verify"),
    "applies an operation": Act(
        rf"{_LEAD}(add|subtract|multiply|divid|simplif|substitut|plug|solv|expand|factor|combin|comput"
        r"|calculat|rearrang|convert)\w*"
    ),
    "leads into what follows": Act(r":[\s*_]*$"),
    "floats another reading": Act(
        r"\b(maybe|perhaps|alternatively|or|unless|could|might)\b.*"
        r"\b(mean[st]?|interpret\w*|intend\w*|typo|trick|refer\w*|question|problem)\b",
        "explore",
    ),
    "floats another approach": Act(
        r"\b(another|different|alternative|other) (way|approach|method|angle)|\bdifferently\b",
        "explore verify",
    ),
    "offers an alternative": Act(rf"{_LEAD}(alternatively|or|another|unless|what if)\b", "explore verify"),
    "floats a guess": Act(r"\b(maybe|perhaps|possibly|might|could be|probably)\b", "explore"),
    "settles on a view": Act(r"\bi (think|believe|guess|'ll go with)\b|\bi'm (\w+ )?(sure|confident)"),
    "asks itself a question": Act(r"\?\W*$"),
    "announces a check": Act(rf"({_INTENT}|\bjust to\b|^to\b).*{_CHECK}|{_LEAD}{_CHECK}", "verify"),
    "agrees that a result holds": Act(
        r"^(so\W+)?(yes|yep|yeah|correct|right|good|perfect|great|exactly|same)\b|\b(checks out|makes sense"
        r"|matches|consistent|same (result|answer)|confident|confirms"
        r"|(seems|is|that's|looks|are) (all )?(correct|right|good|solid))\b",
        "verify monitor",
    ),
    "rejects an idea": Act(
        rf"{_LEAD}no\b|{_NOT} (\w+ )?(make sense|work|right|correct|possible|match|fit|help\w*|valid)\b"
        r"|\b(not the case|contradict\w*|impossible|unlikely|incorrect|stretch\w*)\b"
    ),
    "notes what is missing": Act(
        rf"{_NOT} (\w+ )?(mention|specif|give|provid|say|stat|tell|enough)"
        r"|\b(no|without) (\w+ )?(information|mention)|\bmissing\b"
    ),
    "suspects a mistake": Act(
        r"\b(mistake|error|wrong|mis(read|underst|interpret|calculat)\w*|messed up|overlook\w*)\b"
    ),
    "admits confusion": Act(
        r"\b(confus\w+|not sure|unsure|unclear|stuck|tricky|puzzl\w+|strange|odd\.|weird)"
    ),
    "corrects itself": Act(r"^((but|oh|hmm+|wait|actually)\W+)+no\b|^no\W+wait\b|\b(scratch that|i meant)"),
    "interrupts itself": Act(r"^((but|oh|no|hmm+)\W+)?(wait|hold on|hang on|actually)\b"),
    "hesitates": Act(r"^(hmm+|um+|uh+|huh|well|wait|ok|okay|alright)\W*(\w+\W*){0,3}$", "monitor"),
    "pauses to think": Act(r"\blet(\sme|'s) (\w+ )?(think|see)\b", "monitor plan"),
    "states the answer": Act(r"\\boxed|\banswer( \w+)? (is|should be|would be|must be)\b|^answer:", "answer"),
    "boxes the answer": Act(r"\\boxed", "answer"),
    "heads the final answer": Act(r"^(final )?answer\W*$", "answer"),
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
    "with a negation": rf"{_NOT}|\b(no|never|without)\b",
    "under a condition": r"\b(if|unless|assuming)\b",
    "with a reason": r"\b(because|since)\b",
    "about the question itself": r"\b(problem|question|riddle|puzzle)\b",
    "in bare arithmetic": r"^[^\pL]*\d[^\pL]*((is|plus|minus|times|equals)[^\pL]+)*$",
}
"""How a step is worded. These only tell apart behaviours that do the same."""
