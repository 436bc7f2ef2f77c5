import pytest

from ssae.traces.steps.scripts import is_in_another_script


@pytest.mark.parametrize("text", ["答案是 3。", "Ответ: x = 12.", "Η απάντηση είναι 12.", "답은 21입니다."])
def test_other_scripts_are_recognised(text):
    assert is_in_another_script(text)


@pytest.mark.parametrize("text", ["θ = π/2", "Δλ = 3 Å", "3 × 4", "Voilà.", "The word 猫 means cat."])
def test_maths_accents_and_a_quoted_word_are_not_another_script(text):
    assert not is_in_another_script(text)
