"""Measures of codes: reconstruction, sparsity, and the token-level baseline."""
