import pytest

import ssae
from ssae import bundled
from ssae.traces.steps.garbling import garbling

START = "Ana has 3 bags of 4 pens, so she has 3 * 4 = 12 pens.\n"
NOUNS = [a + b for a in ("pen", "bag", "box", "cup", "hat", "map", "net", "pot") for b in "abcdefgh"]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (" \n...", "empty"),
        (START + "So \ufffd the \ufffd total is 12.", "broken characters"),
        (START + "Wait, wait, wait, wait, it is 12.", "stutters"),
        (START + "Let me check let me check let me check let me check", "stutters"),
        (START + "It is checkererererererer", "stutters"),
        (START + "So" + " ." * 14, "stutters"),
        (START + "Let me check that again.\nIt is 12.\n" * 4, "loops"),
        (START + "and she has 12 pens in all of the bags, " * 8, "loops"),
        (START + " ".join(NOUNS), "runs on"),
    ],
)
def test_names_the_way_in_which_a_text_falls_apart(text, kind):
    assert garbling(text) == kind


@pytest.mark.parametrize(
    "text",
    [
        START + "The answer is 1\ufffd",
        START + r"\[ \begin{pmatrix} 0 & 0 & 0 & 0 & 0 \end{pmatrix} \quad \quad \quad \quad \]",
        "2^6 = 2 * 2 * 2 * 2 * 2 * 2 = 64, and 1/3 = 0.333333333333333.\n" + "-" * 40,
        "\n".join(f"On day {day} she has {3 * day} pens." for day in range(1, 30)),
        "安娜有3袋笔，每袋4支。所以她一共有12支笔。",
    ],
)
def test_maths_lists_and_other_languages_are_not_garbled(text):
    assert garbling(text) is None


def test_real_thinking_is_not_garbled():
    traces = ssae.read_traces(bundled.DATA["thinking"])
    assert len(traces) > 20 and not [trace.id for trace in traces if garbling(trace.text)]
