"""What the bundled moves and marks say of a step, for a reader who meets them on a page."""

MOVE_MEANINGS = {
    "read": "Repeats what the question gives or asks, and infers nothing.",
    "analyze": "Recalls a fact, sets up a relation or draws a conclusion, without calculating.",
    "plan": "Names the operation that comes next, and does not yet do it.",
    "implement": "Does the work on the problem's own values: it calculates, substitutes or lists cases.",
    "explore": "Puts forward a guess, another reading or another approach, without settling on it.",
    "verify": "Announces a check, or judges whether a result or a method holds.",
    "monitor": "Remarks briefly on the thinking itself, such as with a pause or a hesitation.",
    "answer": "States the final answer, or a heading for it.",
}
WIDER_VERIFY = "Belongs to a check of earlier work: it announces it, carries it out, or judges the result."
"""`verify` in a head that has no mark `checking`."""

BROAD_MARK_MEANINGS = {
    "doubt": "Sounds unsure, or suspects a mistake. A routine check is not doubt.",
    "backtrack": "Takes back an earlier result or approach of its own.",
    "checking": "Belongs to a check of earlier work, whatever its own move is.",
}
FINE_MARK_MEANINGS = {
    "admits_error": "Says that its earlier work was wrong, or may have been.",
    "approximates": "Rounds, estimates or drops a small term on purpose.",
    "assumes": "Openly takes something for granted that the question does not say.",
    "confused": "Says that it is lost or stuck, or that the problem is hard.",
    "flawed_question": "Suspects a typo, a mistake or a trick in the question.",
    "missing_information": "Says that the question lacks something that an answer needs.",
    "other_reading": "Notes that the question's words could mean something else.",
    "real_world": "Relies on how things usually are in everyday life.",
    "recaps": "Sums up what it has found so far.",
    "second_method": "Proposes a different way to reach or confirm the same result.",
    "tries_example": "Begins to try a concrete example, a small case or a test value.",
    "visualises": "Pictures the situation, or sets up its geometry.",
}
