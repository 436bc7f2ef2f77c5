"""One training loop for all architectures, and what feeds and measures it."""
