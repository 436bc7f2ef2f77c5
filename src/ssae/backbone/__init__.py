"""Loading a language model, laying a trace out for it, and reading it."""
