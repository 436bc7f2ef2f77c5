"""`sweep`: what steering does to a model's solutions, beside controls."""
