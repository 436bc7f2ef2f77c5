"""A solution's text to its steps, and how the text ends."""
