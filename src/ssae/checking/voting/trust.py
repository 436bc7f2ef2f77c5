"""Whether a vote trusts its checker by default, and what the user is told where it does not."""

from ssae.checking.checker.checker import Checker
from ssae.checking.voting.vote_config import USUAL_TAU
from ssae.errors import flag

UNFAMILIAR = (
    "Questions whose solutions are unlike those that the checker learned from, so that its usual score "
    "leaves them to the majority: {count:,}."
)


def default_tau(checker: Checker, tunes: bool = False) -> tuple[float, str | None]:
    """The tau that `checker` has earned, with a note. `tunes` says whether gold answers may change it."""
    if checker.votes_by:
        return USUAL_TAU, None
    unless = " unless gold answers show a clear gain" if tunes else ""
    return 0.0, (
        f"The checker is not known to prefer right answers, so the vote is the majority's{unless}. "
        "Train it with `ssae probe` on pools that have gold answers, "
        f"or weight by it all the same with {flag('tau', 0.8)}."
    )
