"""Cue words: the English wording with which a step shows what it does.

Each cue is the source of a regular expression that both `re` and RE2 accept, to be matched in any letter
case. It is one group, so it can be built into a longer expression. `HEDGES` alone needs `re`.
"""

import re


def pattern(*cues: str) -> re.Pattern[str]:
    """An expression that finds any of `cues`."""
    return re.compile("|".join(cues), re.I)


def _any(*wordings: str) -> str:
    return f"(?:{'|'.join(wordings)})"


# Parts of cues.

LEAD = (
    r"^\W*(?:(?:so|but|and|now|then|well|ok|okay|alright|wait|hmm+|oh|ah|actually|again|also|first|next"
    r"|finally)\W+)*"
)
"""The start of a step, with the small words that open it."""
INTENT = r"\b(?:let me|let's|let us|(?:i|we)(?:'ll|'d| will| should| need to| have to| must| can| want to))\b"
NOT = r"(?:\bnot|n't|\bcannot)\b"
OPERATOR = r"(?:[-+*/×÷·^]|\\?(?:\btimes|\bcdot|\bdiv)\b|\b(?:plus|minus|(?:divided|multiplied) by)\b)"
OPERATION = (
    r"\b(?:add|subtract|multipl|divid|comput|calculat|simplif|substitut|plug|solv|expand|factor|combin"
    r"|rearrang|convert)"
)
"""The stem of a verb that says what is done to numbers or formulas."""
TASK = _any(OPERATION, r"\b(?:find|figur|determin|sum|count|list|set|break|apply|use|writ|express|compar)")
"""The stem of a verb that says what there is to do."""
_CHECK = _any(
    r"\b(?:(?:double|cross|re)[- ]?)?check",
    r"\b(?:verif|confirm|make sure|ensure|test|validate|re-?calculat|re-?comput)",
    r"\b(?:plug|substitut)\w* (?:\w+ ){0,3}back",
)

# Going forward.

CONCLUDES = r"^\W*(?:so|therefore|thus|hence|consequently|(?:that|this|which) (?:means|implies))\b"
GIVES_REASON = r"\b(?:because|since)\b"
STATES_ANSWER = _any(r"\\boxed", r"\banswer(?: \w+)? (?:is|should be|would be|must be)\b", r"^\W*answer:")
HEADS_ANSWER = r"^\W*(?:final )?answer\W*$"
GIVES_UP = _any(
    r"insufficient|unanswerable|unsolvable",
    r"(?:not|n't|lacks?)(?: \w+)? (?:enough|sufficient) (?:info|data|context)",
    r"(?:can ?not|can't|impossible to|not possible to|no way to|unable to)(?: \w+)? (?:determin|answer|solv)",
)

# Trying things out.

GUESSES = r"\b(?:maybe|perhaps|possibly|might|could (?:be|mean)|probably)\b"
OFFERS_ALTERNATIVE = rf"{LEAD}(?:alternatively|or|another|unless|what if)\b"
OTHER_APPROACH = _any(
    r"\b(?:another|different|alternative|other) (?:way|approach|method|angle|possibility)", r"\bdifferently\b"
)

# Looking back.

ANNOUNCES_CHECK = _any(rf"(?:{INTENT}|\bjust to\b|^\W*to\b).{{0,60}}{_CHECK}", LEAD + _CHECK)
AGREES = _any(
    r"^\W*(?:so\W+)?(?:yes|yep|yeah|correct|right|good|perfect|great|exactly|same)\b",
    r"\b(?:checks out|makes sense|matches|consistent|same (?:result|answer)|confident|confirms)\b",
    r"\b(?:seems|is|that's|looks|are) (?:indeed |all )?(?:correct|right|good|solid)\b",
)
PAUSES = r"\blet(?:\sme|'s) (?:\w+ )?(?:think|see)\b"
INTERRUPTS = r"^\W*(?:(?:but|oh|no|hmm+)\W+)?(?:wait|hold on|hang on|actually)\b"
HESITATES = (
    r"\b(?:wait|hold on|hmm+|oops|actually|maybe|perhaps|alternatively|suppose|guess|no|sorry|instead)\b"
)
"""Any word that shows that a text may not mean what it says."""
IS_CONFUSED = _any(
    r"\bnot (?:entirely |quite |so )?(?:sure|certain|clear)",
    r"\b(?:confus\w+|unsure|unclear|stuck|tricky|puzzl\w+|strange|odd\.|weird)",
)
SUSPECTS_MISTAKE = (
    r"\b(?:mistake|error|wrong|mis(?:read|underst|interpret|calculat)\w*|messed up|overlook\w*)\b"
)
REJECTS_IDEA = _any(
    rf"{LEAD}no\b",
    rf"{NOT} (?:\w+ )?(?:make sense|add up|work|right|correct|possible|match|fit|help\w*|valid)\b",
    r"\b(?:not the case|contradict\w*|impossible|unlikely|incorrect|stretch\w*)\b",
)
RETRACTS = _any(
    r"\b(?:wait\W+no|no\W+wait|oops|scratch that|my (?:mistake|bad|error)|correction:|miscalculation)",
    r"\bI (?:made an? (?:\w+ )?(?:mistake|error|slip)|was wrong|miscalculated|messed up)",
    r"\b(?:that|this|it)(?:['’]s| is| was) (?:wrong|incorrect|a mistake|not (?:right|correct))",
    r"\b(?:that|this) (?:can['’]t|cannot) be(?: right| correct|\W)",
)
"""Takes back its own earlier work, in so many words."""

HEDGES = {
    "objection": r"\bhowever\b",
    "guess": r"\b(?:(?<!let's )(?<!let us )assum\w+|seems?|might|likely|probably|perhaps|suggests?"
    r"|appears to)\b",
    "second thoughts": r"\b(?:mistake|error|incorrect\w*"
    r"|re-?(?:evaluat|examin|consider|assess|check|calculat|visit)\w*"
    r"|misunderst\w+|misinterpret\w*|oversight|make sense|corrected|correction|discrepancy)\b",
    "dead end": r"\b(?:cannot|can't|not possible|impossible|not (?:a )?(?:valid|whole|an integer))\b",
}
"""Words with which a written solution shows that it is in trouble.

Stored checkers have a weight for each of these, so neither a name nor its words may change.
"""
