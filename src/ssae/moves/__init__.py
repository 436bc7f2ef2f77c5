"""Moves: fitting a head to labelled steps, and annotating traces with it."""
