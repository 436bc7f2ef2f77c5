"""Numbers as prose writes them: in any script, with a decimal point or comma, and with separators."""

import re
import unicodedata

# A plain space groups thousands too, except as in "5 100-meter races" and "2 100/300".
_THOUSANDS = r"(?:,|\{,\}|\\,|[\u00a0\u2009\u202f]| (?!\d{3}[-/])|['’])"
_DECIMALS = r"\.\d++|,\d\d?(?!,?\d)"
_DIGITS = rf"0,\d++(?!,\d)|(?:\d{{1,3}}(?:{_THOUSANDS}\d{{3}})++(?!\d)|\d++)(?:{_DECIMALS})?|\.\d++"
POWERS_OF_TEN = {
    r"%|percent\b|per cent\b|prozent|por ?cien?to|pour ?cent|процент": -2,
    r"thousand|tausend|тыс": 3,
    r"万|萬|만": 4,
    r"mill?[ij]?[oó]n|milh[ãõ]|миллион|млн": 6,
    r"亿|億|억": 8,
    r"billion\b|milliard|миллиард|млрд": 9,
    r"trillion": 12,
}
"""How a word that scales a number starts, and its power of ten."""
# What changes a number's value.
_FACTOR = (
    r" ?(?:[x×*]|\\times|\\cdot) ?10(?:\^[{(]?[-−]?\d++[})]?|⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]++)"
    rf"|(?:√\d++|π)(?:/\d++)?| ?(?i:{'|'.join(POWERS_OF_TEN)})(?:(?<=[a-zà-ÿа-я])[a-zà-ÿа-я]*+)?"
)
NUMBER = re.compile(
    rf"(?P<sign>(?<![A-Za-zα-ω\d_)\]}}%])[-−–])?(?:(?<![\w$])(?:R|US|HK)\\?\$ ?|\\?[$€£¥₹₩₽])?"
    r"(?<![A-Za-z\d^_.])"
    rf"(?P<digits>\d{{1,2}}:\d\d(?!\d)(?: ?[AaPp]\.?[Mm]\b)?|√\d++(?:/\d++)?"
    rf"|(?:\d++ (?=\d++/\d))?(?:{_DIGITS})(?:/\d++|[eE][-+]?\d++)?(?:{_FACTOR})?)"
)
_GROUPS_THOUSANDS = re.compile(rf"(?<!\A0){_THOUSANDS}(?=\d{{3}})")

_FRACTION = re.compile("[¼-¾⅐-⅞]|[⁰¹²³⁴-⁹]++[⁄/][₀-₉]++")
_WIDE_LETTER = re.compile("[Ａ-Ｚ]")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_OTHER_SIGN = re.compile(r"(?<=\d)(?:[．／：⁄∕٫٬](?=\d)|，(?=\d{3}(?!\d))|[％٪])|[－＋＄](?=\d)")
_ASCII_SIGNS = str.maketrans("．／：⁄∕٫٬，％٪－＋＄", "./://.,,%%-+$")

_DECIMAL_COMMA_LANGUAGE = re.compile(
    r"[а-яё]{3}|\b(?:ist|sind|und|beträgt|Antwort|est|sont|donc|réponse|es|los|las|respuesta|é|são|resposta"
    r"|è|sono|risposta|het|zijn|antwoord|jest|wynosi|adalah|là|är|cevap)\b",
    re.I,
)
_ENGLISH = re.compile(r"\b(?:the|of|and|answer|are|is|has|have|so|we|it|he|she|they|that|total)\b", re.I)
_WORD = re.compile(r"(?<![\\\w])[A-Za-zÀ-ž]{3,}")
_CONTINENTAL = re.compile(
    r"(?<![\d,.])(?:(?P<grouped>[1-9]\d{0,2}(?:\.\d{3})++)|\d++(?=,|\{,))"
    r"(?:(?:,|\{,\})(?P<decimals>\d++))?+(?![,.]?\d)"
)
_TUPLE = re.compile(r"(?:[(\[]|\\\{)-?\d++,-?\d++(?:[)\]]|\\\})")


def in_ascii_digits(text: str) -> str:
    """`text` with the digits of any script, their signs and fractions, and wide capitals in ASCII."""
    if text.isascii():
        return text
    text = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    text = _WIDE_LETTER.sub(lambda letter: unicodedata.normalize("NFKC", letter[0]), text)
    text = _FRACTION.sub(_spelled_fraction, text)
    return _OTHER_SIGN.sub(lambda sign: sign[0].translate(_ASCII_SIGNS), text)


def _spelled_fraction(fraction: re.Match[str]) -> str:
    follows_whole_number = fraction.string[fraction.start() - 1 : fraction.start()].isdecimal()
    return (" " if follows_whole_number else "") + unicodedata.normalize("NFKC", fraction[0])


def writes_decimal_comma(text: str) -> bool | None:
    """Whether `text` is in a language that writes 1.234,5 for 1,234.5; None if its language is not known."""
    if " the " in text and text.isascii():
        return False
    english, other = len(_ENGLISH.findall(text)), len(_DECIMAL_COMMA_LANGUAGE.findall(text))
    if not english and not other and len(_WORD.findall(text)) >= 3:
        return None
    return other > english


def with_decimal_points(text: str) -> str:
    """`text`, which has decimal commas, with its numbers written as English writes them."""

    def rewritten(number: re.Match[str]) -> str:
        around = max(number.start() - 3, 0), number.end() + 2
        if _TUPLE.search(text, *around) and text[number.start() - 2 : number.start()] != "\\(":
            return number[0]
        whole = number["grouped"].replace(".", "") if number["grouped"] else re.split("[,{]", number[0])[0]
        return f"{whole}.{number['decimals']}" if number["decimals"] else whole

    return _CONTINENTAL.sub(rewritten, text)


def spelled(number: re.Match[str]) -> str:
    """A match of `NUMBER` without its currency and thousands separators."""
    return ("-" if number["sign"] else "") + _GROUPS_THOUSANDS.sub("", number["digits"])


def tidied(value: str) -> str:
    """A plain number without currency and thousands separators; anything else as it is."""
    number = NUMBER.fullmatch(value.strip("*").removesuffix("."))
    return spelled(number) if number else value
