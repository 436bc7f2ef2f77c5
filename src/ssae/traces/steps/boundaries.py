"""Where prose may be cut: at the ends of sentences, lines and paragraphs, and never inside maths."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from ssae.traces.steps.markup import STEP_PREFIX
from ssae.traces.steps.maths import unbreakable_spans
from ssae.traces.word_lists import word_list

# A rule looks this far at most to either side, or further for a list, which keeps splitting linear.
_VIEW = 48
_LIST_LENGTH = 400


_NEVER_LAST = word_list(
    "mr mrs ms mx dr prof st mt vs e.g i.e cf approx eq eqn eqs fig thm sq cu resp w.r.t viz "
    "bzw bspw vgl ggf evtl inkl ca z.b d.h u.a nr sra p.ej p.ex ej т.е т.к напр"
)
_SELDOM_LAST = word_list(
    "a.m p.m u.s u.k etc jr sr inc ltd co no oz lb lbs ft in yd yds mi hr hrs min mins sec secs gal qt pt "
    "pts tsp tbsp doz pcs pkg kg km cm mm ml mo yr yrs wk avg max dept ave jan feb aug sept oct nov dec "
    "al prop def lem cor sect ch chap pp ref vol tab rs rp fr kr"
)
_FIRST_WORDS = word_list(
    "A After Also And As At Because But By Each Finally First For From He Hence Here Hmm However I If In It "
    "Let Next Note Now She Similarly Since So That The Then There Therefore These They This Thus To Wait We "
    "When"
)
_LINKING_WORDS = word_list("a an and are as by for from if is of or than that the to which with")

_STOP = re.compile(
    r"[.!?。！？．।॥؟۔։።။](?:"
    r"(?<=[.!?])(?<![.!?]{2})[.!?]*+[\"'”’)\]*_]{0,4}+(?=\s)"
    r"|(?<=[。！？])[。！？]*+[”’」』）]{0,2}+"
    r"|(?<=．)(?!\d)|(?<=[।॥؟۔։።။])"
    r"|(?<=[一-鿿][.!?])(?=[一-鿿])|(?<=[\d)][.?])(?=[一-鿿]))"
)
_TABLE_ROW = re.compile(r"^[ \t]*+\| [^|\n]*+\|[^\n]*\|[ \t]*+$", re.M)
_SMALL_START, _CAPITAL_START = re.compile(r"[.?!]\s++[a-z]"), re.compile(r"[.?!]\s++(?!I\b)[A-Z]")
_VARIABLE_SUBJECT = re.compile(r"[b-z] (?:is|must|can|has|equals) ")
_SAYS_NO = re.compile(r"(?:,|\b(?:[Ww]ait|[Oo]h|[Hh]mm|[Bb]ut|[Ss]o|[Aa]ctually|is)) no\Z")
_LETTERED = word_list(
    "Option Choice Answer Case Part Point Plan Statement Box Door Set Group Team Block Type"
)
_LINE_BREAK = re.compile(r"\n\s*+")
_NOTE_GAP = re.compile(r">>(?=[ \t]++<<)")
_SPACE = re.compile(r"\s*+")
_LAST_WORD = re.compile(r"(?:[^\W\d_]++\.)*[^\W\d_]++\Z")
_FIRST_WORD = re.compile(r"[^\W\d_]*+")
_LIST_MARKER = re.compile(
    r"[#*_>(\s-]*+(?:Q?\d{1,3}(?:\.\d{1,2})*|[a-zA-Z]|[ivx]{2,4}|[IVX]{2,4})[.)．][*_]*+"
)
_OPERATOR = re.compile(r"[=≈≡≤≥×÷/^,;)]|[<>+*-] |x (?![a-z]{2}|[=<>])")
_CARRIED_OVER = re.compile(r"[=≈≡≤≥×÷]|\+ ")
_STOP_IN_MATHS = re.compile(r"(?<!\\right)(?<!\.)\.\s*+(?:\$|\\\))\Z")
_SENTENCE_END = re.compile(r"[.!?。！？][\"'”’)\]*_$]*+\Z")
# An API's summary comes in parts that each start with a bold title, and clients join them with no space.
_GLUED_TITLE = re.compile(r"\*\*(?<=[^\s*]\*\*)(?=\*\*[^\s*])|[.!?](?=\*\*[A-Z][^*\n]{1,100}\*\*(?:\n|\Z))")
_SPACED_ABBREVIATION = re.compile(r"(?<![^\s(])(?:z\. B|d\. h|u\. a|e\. g|i\. e|p\. e[jx]|т\. [ек])\.")
# German writes an ordinal with a stop: "am 30. April".
_ORDINAL = re.compile(
    r"(?<!\bI )\b(?:[Aa]m|[Ii]m|[Vv]om|[Zz]u[mr]|[Bb]eim|[Dd]e[rnms]|[Jj]ede[nrs]?) \d{1,2}\Z"
)
_FIRST_ITEM = re.compile(r": 1\. [^\n]{1,200}?(?:[,;]| and| then) 2\. ")
_NEXT_ITEM = re.compile(r"(?:[,;]| and| then) \d\Z")


class Prose:
    """The offsets at which one stretch of prose can be cut."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._spans = unbreakable_spans(text)
        self._starts = [span.start for span in self._spans]
        self._display_starts = {span.start for span in self._spans if span.display}
        self._display_ends = {span.end for span in self._spans if span.display}

    @cached_property
    def _is_lower_case(self) -> bool:
        """Whether the writer starts sentences with small letters."""
        small, capital = (len(start.findall(self._text)) for start in (_SMALL_START, _CAPITAL_START))
        return self._text.lstrip()[:1].islower() and small > 2 * capital

    def can_cut(self, offset: int) -> bool:
        """Whether `offset` lies outside maths."""
        index = bisect_left(self._starts, offset) - 1
        return index < 0 or self._spans[index].end <= offset

    def lines(self) -> list[int]:
        return [end for end, _, _ in self._line_breaks()]

    def paragraphs(self) -> list[int]:
        return [end for end, _, blank in self._line_breaks() if blank]

    def sentences(self) -> list[int]:
        return self._with_sentences(self.paragraphs())

    def automatic(self) -> list[int]:
        """Ends of sentences, and ends of lines unless the next line carries on."""
        cuts = [end for end, start, blank in self._line_breaks() if not self._carries_on(end, start, blank)]
        cuts += (gap.end() for gap in _NOTE_GAP.finditer(self._text) if self.can_cut(gap.end()))
        if "**" in self._text:
            cuts += (gap.end() for gap in _GLUED_TITLE.finditer(self._text) if self.can_cut(gap.end()))
        return self._with_sentences(cuts)

    def _line_breaks(self) -> Iterator[tuple[int, int, bool]]:
        """Where a line's text ends, where the next one's starts, and whether a blank line lies between."""
        previous = 0
        for gap in _LINE_BREAK.finditer(self._text):
            if self.can_cut(gap.start()):
                end = previous + len(self._text[previous : gap.start()].rstrip())
                yield end, gap.end(), gap[0].count("\n") > 1
            previous = gap.end()

    def _carries_on(self, end: int, start: int, blank: bool) -> bool:
        before, after = self._text[max(end - _VIEW, 0) : end], self._text[start : start + _VIEW]
        if STEP_PREFIX.match(after) or after.startswith("#"):
            return False
        if start in self._display_starts:
            return not blank if end in self._display_ends else not _SENTENCE_END.search(before)
        if blank:
            return False
        if end in self._display_ends:
            return after[:1].islower()
        if _CARRIED_OVER.match(after):
            return True
        if before.rstrip("*").endswith((":", "：")):
            return not _LIST_MARKER.match(after)
        wrapped = before.endswith(",") or before.rpartition(" ")[2] in _LINKING_WORDS
        return before.endswith(("=", " +")) or (wrapped and after[:2].isalpha() and after[:2].islower())

    def _with_sentences(self, cuts: list[int]) -> list[int]:
        # Blanking a table's rows keeps each of them whole.
        text = (
            _TABLE_ROW.sub(lambda row: "|" * len(row[0]), self._text) if " | " in self._text else self._text
        )
        stops = [(stop.end(), stop.start()) for stop in _STOP.finditer(text) if self.can_cut(stop.start())]
        stops += [(span.end, -1) for span in self._spans if self._maths_ends_sentence(span.end, span.display)]
        kept, step_start = [], self._skip_space(0)
        for end, stop in sorted(stops + [(cut, -1) for cut in cuts]):
            if stop < 0 or (not self._is_marker(step_start, end) and self._ends_sentence(stop, end)):
                kept.append(end)
                step_start = self._skip_space(end)
        return kept

    def _skip_space(self, offset: int) -> int:
        space = _SPACE.match(self._text, offset)
        return space.end() if space else offset

    def _following(self, offset: int) -> str:
        start = self._skip_space(offset)
        return self._text[start : start + _VIEW]

    def _is_marker(self, start: int, end: int) -> bool:
        if end - start > _VIEW:
            return False
        return any(marker.fullmatch(self._text, start, end) for marker in (_LIST_MARKER, STEP_PREFIX))

    def _maths_ends_sentence(self, end: int, display: bool) -> bool:
        """Writers of LaTeX put the full stop inside the maths, and after a display often leave it out."""
        stopped = display or _STOP_IN_MATHS.search(self._text[max(end - _VIEW, 0) : end])
        return bool(stopped) and self._following(end)[:1].isupper()

    def _is_numbering(self, stop: int, before: str) -> bool:
        """Whether the number before a stop is an ordinal, or numbers an item of a list inside a sentence."""
        if before.endswith(": 1"):
            return bool(_FIRST_ITEM.match(self._text, stop - 3))
        number_start = max(len(before) - 9, 0)
        if _NEXT_ITEM.search(before, number_start):
            return bool(_FIRST_ITEM.search(self._text, max(stop - _LIST_LENGTH, 0), stop + 2))
        return bool(_ORDINAL.search(before, number_start))

    def _ends_sentence(self, stop: int, end: int) -> bool:
        mark = self._text[stop:end]
        if not mark[0].isascii() or not self._text[end].isspace():
            return True
        before, after = self._text[max(stop - _VIEW // 2, 0) : stop], self._following(end)
        last, first = _LAST_WORD.search(before, before.rfind(" ") + 1), _FIRST_WORD.match(after)
        word, next_word = last[0] if last else "", first[0] if first else ""
        capital = next_word[:1].isupper()
        if self._text[end] in "\r\n" and word.lower() not in _NEVER_LAST and not _CARRIED_OVER.match(after):
            return True
        if _OPERATOR.match(after) or (before[-1:].isspace() and after[:1].isdigit()):
            return False
        if mark[0] == "!" and len(word) < 2:  # A factorial, unless a sentence plainly starts.
            return capital and next_word not in set("BCDEFGHJKLMNOPQRSTUVWXYZ")
        if mark.startswith(".."):
            return capital
        if mark[0] != ".":
            return len(mark) == 1 or not next_word.islower()
        if not word and self._is_numbering(stop, before):
            return False
        if len(word) == 1 and any(_SPACED_ABBREVIATION.match(self._text, stop - back) for back in (1, 4)):
            return False
        if word.lower() in _NEVER_LAST:
            # "ms" is also a unit, and "st" ends "1st".
            return word.lower() in ("ms", "st") and next_word in _FIRST_WORDS
        if word == "no" and _SAYS_NO.search(before):
            return not next_word.islower() or self._is_lower_case
        if word.lower() in _SELDOM_LAST:
            return next_word in _FIRST_WORDS if word[0].isupper() else capital
        if len(word) == 1 and word.isupper() and capital and next_word not in _FIRST_WORDS:
            previous = before[:-1].rstrip().rpartition(" ")[2]
            in_name = previous.istitle() and previous not in _LETTERED  # John F. Kennedy
            return not in_name and after[1:2] != "."
        # Before a small letter, a short word with a stop is more likely an abbreviation.
        is_abbreviation = next_word.islower() and 0 < len(word) <= 4
        return not is_abbreviation or bool(_VARIABLE_SUBJECT.match(after)) or self._is_lower_case
