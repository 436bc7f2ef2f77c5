import unicodedata

import pytest

from ssae import console
from ssae.console import printable, progress

EMBEDDINGS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


@pytest.fixture
def every_line(monkeypatch):
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", 0)


def test_direction_controls_are_spelled_out_and_right_to_left_text_is_kept():
    controls = [chr(code) for code in range(0x10000) if unicodedata.bidirectional(chr(code)) in EMBEDDINGS]
    marks = [
        unicodedata.lookup(f"{name} MARK") for name in ("LEFT-TO-RIGHT", "RIGHT-TO-LEFT", "ARABIC LETTER")
    ]
    assert printable("".join(controls + marks)).isascii()
    assert printable("1\u202e2\x1b[2J") == "1\\u202e2\\x1b[2J"
    assert printable(text := "שלום √2\n\t👩\u200d🔬") == text


@pytest.mark.parametrize(("done", "shares"), [(0, ["77%", "100%"]), (130, ["100%", "100%"])])
def test_work_past_its_total_is_shown_as_100_percent(every_line, capsys, done, shares):
    """A search overruns its time budget in its last round, or resumes under a smaller budget."""
    with progress("Searching", 100, done) as advance:
        advance(77)
        advance(77)
    assert [line.split()[1].rstrip(",") for line in capsys.readouterr().err.splitlines()] == shares


def test_a_column_name_in_a_progress_line_stays_text(every_line, capsys):
    with progress("Probing \u202ekind", None) as advance:
        advance(3, "\x1b[2J")
    assert capsys.readouterr().err == "Probing \\u202ekind: 3 \\x1b[2J\n"
