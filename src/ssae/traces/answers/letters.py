"""The letter that a solution chooses in a multiple-choice question."""

import re

_DECORATION = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{|\\[()\[\] ,]|[{}$*`]")
_BRACKETS = str.maketrans("（）", "()")
_ONE = r"(?i:(?:option|choice|letter) |选项)?(?:\(([A-Ja-e])\)|\[([A-J])\]|([A-J])(?![A-Za-z\d'’_]))"
_FIRST = re.compile(rf"\s*+(?:either |not \(?[A-J]\)?[,;.] (?:but|[Ii]t is|[Ii]t's) |选择?)?{_ONE}")
_FURTHER = re.compile(rf"(?:,? (?:and|or) |, ?|[和或、]){_ONE}(?=[.,。、]| and | or |\s*+\Z|\n)")
# After a bare letter, these show that it is no variable, article or pronoun.
_ENDS_LETTER = re.compile(
    r"[).:,\n，。：]|\s*+\Z| - \D{2}| \(|,? (?:because|since|as|which|and|or)\b|[一-鿿]"
)
_OPERATOR = re.compile(r"\s?[+*/^=]|\(|\s?-\s?\d")
_CHOSEN = re.compile(
    r"(?:\(([A-J])\)|(?i:option|choice) ([A-J])|\b([A-J])) is (?:the )?(?:correct|right|best)\b"
    r"|(?:(?i:choose|select|pick|go with) (?:(?i:option|choice) )?|[故应以]选择? ?|选项[是为] ?)"
    r"\(?([A-J])\)?(?=[.。,，]| ?选项|\s*+\Z|\n)"
)
_REJECTED = re.compile(
    r"(?:(?!because|since|\w\w[.,] ).){0,60}?"
    r"(?:\b(?:is|are) (?:not|wrong|incorrect|false|too)|n't|\bcannot|\bfails)\b"
)
_LABEL_FIRST = re.compile(r"\A(?:It(?:'s| is) (?=[A-J][.,])|(?=[A-J] [-–—] ))([A-J])|\A([a-e])\)")
_SECOND_OPTION = re.compile(r"(?:^[ *-]*+|\. )(?:Option )?\(?B[).:]", re.M)
_DISMISSED = re.compile(r"\bother (?:options|choices)\b|\bthe others\b", re.I)
_SPACING = r"(?:\s|\\[ ,;]|\\quad|~)"
_LABELLED = re.compile(
    r"(?:\\(?:text|textbf|mathrm|mathbf)\{ ?|\*\*)?(?:[(（]([A-J])[)）]|([A-J])(?:[.):]|(?=[ }*]*+\Z)))"
    rf"(?:{_SPACING}|[}}*])*+(?:\Z|(?<![.):])(?![-+*/^=] )(.+))",
    re.S,
)


def _plain(text: str) -> str:
    return _DECORATION.sub("", text).translate(_BRACKETS)


def _letter(match: re.Match[str]) -> str:
    return next(filter(None, match.groups())).upper()


def leading_letters(text: str, is_choice: bool) -> str | None:
    """The letter that follows a closing phrase. Several letters, as in "(A) or (C)", become "A, C"."""
    text = _plain(text[:200])
    first = _FIRST.match(text)
    if not first or _OPERATOR.match(text, first.end()):
        return None
    is_plain_letter = not first[3] or (is_choice and first[3] not in "AI")
    if not is_plain_letter and not _ENDS_LETTER.match(text, first.end()):
        return None
    letters, end = [_letter(first)], first.end()
    while further := _FURTHER.match(text, end):
        letters.append(_letter(further))
        end = further.end()
    return ", ".join(letters)


def labelled_option(answer: str) -> tuple[str, str] | None:
    """The letter and the text of an answer such as "(C) 18". The text may be empty."""
    option = _LABELLED.fullmatch(answer.strip()) if len(answer) < 300 else None
    if not option:
        return None
    text = (option[3] or "").strip("* ")
    # The label's own brace may close after the text.
    return option[1] or option[2], text.removesuffix("}") if text.count("}") > text.count("{") else text


def chosen_letter(reply: str, is_choice: bool) -> str | None:
    """The letter that a reply chooses without a closing phrase: in its last lines, or at its start."""
    lines = [line for line in _plain(reply[-400:]).splitlines() if line.strip()]
    if not lines:
        return None
    first = _stated_first(reply) if is_choice or reply.lstrip("*( \n")[1:2] == ")" else None
    option = None if _REJECTED.match(lines[-1]) else labelled_option(lines[-1])
    is_last_of_list = len(lines) > 1 and labelled_option(lines[-2])
    if option and not is_last_of_list and ((is_choice and not first) or len(lines) == 1 or not option[1]):
        return option[0]
    chosen = list(_CHOSEN.finditer("\n".join(lines if is_choice else lines[-1:])))
    return _letter(chosen[-1]) if chosen else first


def _stated_first(reply: str) -> str | None:
    """The option that opens a reply, unless it is rejected there or opens a list of all the options."""
    opening, _, rest = _plain(reply[:2000]).lstrip(" \n#").partition("\n")
    opening = _LABEL_FIRST.sub(lambda label: f"({(label[1] or label[2]).upper()}) ", opening)
    letter = leading_letters(opening, is_choice=False)
    if letter is None or _REJECTED.match(opening):
        return None
    opens_list = letter == "A" and _SECOND_OPTION.search(f"{opening}\n{rest}") and not _DISMISSED.search(rest)
    return None if opens_list else letter
