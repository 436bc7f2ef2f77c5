"""Whether a text asserts an equation, or only asks about it, supposes it, quotes it or denies it."""

import re

_REACH = 240  # In characters, on each side. It bounds the work on one equation.
_SENTENCE_END = re.compile(r"(?<!\\)[.!?](?![\w.=}])|\n\n|\n(?=[-*A-Z])")
# What may stand between a word and the equation that it governs: markup, and earlier links of a chain.
_MATHS = r"(?:\\[a-z]+|[^a-z,;]|,(?=[0-9]))*+$"
_SUPPOSED = re.compile(
    r"\b(?:if|whether|unless|suppos(?:e|ing)|assum(?:e|ing)|imagine|pretend|maybe|perhaps|guess(?:ed|ing)?"
    r"|claim(?:s|ed|ing)?|said|says|saying|(?:I|we) (?:wrote|had written)|thought|not|nor|never"
    r"|instead of|rather than|(?:check|verify|test|show|prove|true|case|possible|be) that"
    r"|(?:wrote|writes|believes?|believed) (?:that|down)"
    r"|(?:that|this|it|which) would (?:need|require|force)|would (?:mean|imply))"
    rf"(?: that)?(?: (?:it is|it's|it were|we have|we had|indeed|really))?{_MATHS}",
    re.I,
)
_BLAMED = re.compile(
    r"\b(?:mistakenly|incorrectly|wrongly|falsely|erroneous(?:ly)?|by mistake|miscalculated"
    r"|(?:wrong|false|incorrect|untrue|impossible|absurd) (?:that|to|claim|statement|equation|equality)"
    r"|(?:mistake|error|slip|typo) (?:is|was|in|to)|(?:cannot|can't|don't|do not) (?:have|say|write))\b"
    rf"|\b(?:wrong|false|incorrect|mistake|error|contradiction)\W*:{_MATHS}",
    re.I,
)
_FALSE = (
    r"(?:(?:clearly|obviously|plainly|simply|just|also|of course|certainly|definitely|actually|again) )?"
    r"(?:wrong|false|incorrect|untrue|impossible|absurd|invalid|nonsense|an? (?:mistake|error|slip|typo)"
    r"|(?:not|never) (?:true|right|correct|possible|the case|valid|so|satisfied|equal))\b"
)
_DENIAL = (
    rf"(?:\b(?:is|was|be|are|seems|looks)\s|['’]s |[,(:;—–→⇒{{-]\W*){_FALSE}|contradict|[✗✘❌]"
    r"|\b(?:isn|wasn)['’]t (?:true|right|correct|possible|the case|so)"
    r"|\bwhich (?:it )?(?:is not|isn['’]t|fails)\W*$"
    r"|\b(?:does not|doesn['’]t|cannot|can['’]t) (?:hold|work|add up|happen|be(?: right| true|\W*$))"
    r"|[,(:;—–→-]\s*(?:no|nope)\s*(?:[,.!)]|$)"
    r"|\bbut (?:it|that)(?: is not| isn['’]t|['’]s not| doesn['’]t)\W*$"
)
_DENIED = re.compile(_DENIAL, re.I)
_DENIED_NEXT = re.compile(
    rf"\W*(?:(?:no|nope|but|however)\W+)?(?:(?:this|that|which|it)\b[^.,;]{{0,24}}?(?:{_DENIAL})"
    rf"|{_FALSE}[.!,]|(?:a )?contradiction|[✗✘❌])",
    re.I,
)


def sentence_around(text: str, span: slice) -> tuple[str, str, str]:
    """The words of the sentence before `span`, those after it with its last mark, and what follows."""
    before, after = text[max(span.start - _REACH, 0) : span.start], text[span.stop : span.stop + _REACH]
    end = found.end() if (found := _SENTENCE_END.search(after)) else len(after)
    return _SENTENCE_END.split(before + "0")[-1][:-1], after[:end], after[end:]


def is_asserted(text: str, span: slice) -> bool:
    """Whether `text` says that the equation at `span` is so."""
    before, after, rest = sentence_around(text, span)
    is_asked = after.endswith("?")
    is_denied = _BLAMED.search(before) or _DENIED.search(after) or _DENIED_NEXT.match(rest)
    return not (is_asked or is_denied or _SUPPOSED.search(before))
