"""The record has moved to `ssae.store.explanations.record`. This goes once its last importers have."""

from ssae.store.explanations.record import (
    BEHAVIOUR,
    FOLDER,
    Explanation,
    Feature,
    explanation_of,
    find_explanation,
)

__all__ = ["BEHAVIOUR", "FOLDER", "Explanation", "Feature", "explanation_of", "find_explanation"]
