import ssae
from ssae.moves.meanings import MOVE_MEANINGS, WIDER_VERIFY
from ssae.moves.ribbon import Legend, Ribbon, ribbon_html
from ssae.sae.move_names import USUAL_MARKS, USUAL_MOVES


def test_fine_marks_share_the_last_row_and_a_taught_mark_has_its_own():
    marks = ["doubt", "recaps", "assumes", "confused", "waits"]
    legend = Legend.of(USUAL_MOVES, marks, {"confused": "", "waits": "Says wait."})
    assert [mark.row for mark in legend.marks] == [0, 3, 3, 1, 2]
    assert len({mark.shape for mark in legend.marks}) == legend.mark_rows == 4
    assert legend.marks[-1].meaning == "Says wait."


def test_the_usual_names_have_meanings_and_verify_is_wider_without_the_mark_checking():
    legend, older = Legend.of(USUAL_MOVES, USUAL_MARKS), Legend.of(["verify"], ["doubt"])
    assert {move.name: move.meaning for move in legend.moves} == MOVE_MEANINGS
    assert all(mark.meaning for mark in legend.marks)
    assert older.moves[0].meaning == WIDER_VERIFY


def test_a_step_with_text_and_no_move_is_unfamiliar_unless_it_is_a_call():
    trace = ssae.make_trace("Look.", "I look.\n这是什么\n<search>a</search>\n<result>No.</result>")
    legend = Legend.of(USUAL_MOVES, USUAL_MARKS)
    ribbon = Ribbon.of(trace, ["plan", None, None], [[], [], []], legend)
    assert (ribbon.unfamiliar, ribbon.calls) == ([1], [2])
    assert ribbon_html(ribbon, legend).count("<title>unfamiliar<") == 1
