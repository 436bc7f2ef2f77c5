"""`Pattern` has moved to `ssae.store.explanations.patterns`. This goes once its last importer has."""

from ssae.store.explanations.patterns import Pattern

__all__ = ["Pattern"]
