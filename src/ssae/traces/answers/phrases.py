"""The phrases with which a reply brings in its answer, such as "The answer is", in many languages."""

import re

_ENGLISH = (
    r"(?:\banswers?|\b(?:correct|right|best) (?:option|choice))[* ]{0,3}"
    r"(?:(?:is|are|(?:would|will|should|must) be)\b[* ]{0,3}:?|[:：=]|(?<=[#*] Answer)\n|(?<=Answer\*\*)\n)"
)
_NOUNS_AND_VERBS = {
    "antwort": "ist|lautet",
    "antwoord": "is|luidt",
    "svar": "är|er",
    "réponse": "est",
    "respuesta": "es",
    "resposta": "é|és",
    "risposta": "è",
    "răspuns": "este",
    "odpowiedź": "to|brzmi",
    "odpověď": "je",
    "cevap": "",
    "jawaban": "adalah",
    "đáp án": "là",
    "đáp số": "là",
    "ответ": "равен|это",
    "відповідь": "це",
    "απάντηση": "είναι",
    "उत्तर": "है",
    "الإجابة": "هي",
    "الجواب": "هو",
    "התשובה": "היא",
}
"""For each language its word for an answer, and the verbs that follow it. A colon or a number may too."""
_UNSPACED = {
    "答": r"答案(?![，。的])(?:应该|就)?[是为為]?[:：]?|答え?[:：]|答えは[、:：]?",
    "正解": r"正解は[、:：]?",
    "답": r"(?:정답|\b답)(?:은|\s?:)",
    "คำตอบ": r"คำตอบ(?:คือ|:)",
}
"""The whole phrase, for languages that join words without a space, by a part that it always holds."""

_OTHERS = [
    # An ending and an adjective may follow the noun, as in "svaret är" and "la réponse finale est".
    rf"(?<!\w){noun}(?:et|ul|nya)?(?:(?: \w{{4,9}})?[* ]{{0,3}}(?:(?:{verbs or ':'})(?!\w)[* ]{{0,3}}:?|[:—])"
    r"|(?= \d))"
    for noun, verbs in _NOUNS_AND_VERBS.items()
]
_ENGLISH_PHRASE = re.compile(_ENGLISH, re.I)
_ANY_PHRASE = re.compile("|".join([_ENGLISH, *_OTHERS, *_UNSPACED.values()]), re.I)
_OTHER_WORDS = (*_NOUNS_AND_VERBS, *_UNSPACED)
_ASCII_WORDS = tuple(filter(str.isascii, _OTHER_WORDS))


def closing_phrases(text: str) -> list[re.Match[str]]:
    """Each phrase in `text` that an answer may follow."""
    lowered = text.lower()
    english = [start for start in map(lowered.find, ("answer", "option", "choice")) if start >= 0]
    words = _ASCII_WORDS if text.isascii() else _OTHER_WORDS
    others = [start for start in map(lowered.find, words) if start >= 0]
    if not english and not others:
        return []
    # The patterns are slow, so they start just before the first word that they need.
    first = max(min(english + others) - 12 - (len(lowered) - len(text)), 0)
    return list((_ANY_PHRASE if others else _ENGLISH_PHRASE).finditer(text, first))
