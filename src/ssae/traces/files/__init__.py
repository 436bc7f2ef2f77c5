"""Files to rows, and which field of a row holds what."""
