"""One training loop for both recipes, and what feeds and measures it."""
