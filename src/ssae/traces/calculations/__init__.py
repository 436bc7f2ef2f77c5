"""The calculations that a text spells out, and which of them are false."""
