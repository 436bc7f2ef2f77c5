"""The settings of `teach`."""

from dataclasses import dataclass

from ssae.validation import Count


@dataclass(frozen=True)
class TeachConfig:
    """What a mark is, and who labels how many steps."""

    description: str = ""
    """What a step with the mark does, in plain words. A language model labels by it."""
    pattern: str | None = None
    """Start from the steps that this regular expression matches, in any case. They count as guesses."""
    label_field: str | None = None
    """Start from the data's own labels: a field with true, false or null for each step."""
    correct: bool = False
    """Correct the model's own move or mark of this name, and build on it."""
    keep_worse: bool = False
    """Put a correction in place even if it does no better than the model's head."""
    audit: bool = False
    """Label a random sample that measures the mark and corrects its rates. It does not learn from that."""
    sheet: str | None = None
    """Write the next steps to this new CSV file. Fill in its column `label`, and give it to --labels."""
    count: Count | None = None
    """How many steps a sheet has (100), a language model labels in all (300), or an audit draws (200)."""
