"""Edits to a step's code, and the steps that they decode to (Section 4.4)."""
