"""What a feature means, and editing a step's code."""
