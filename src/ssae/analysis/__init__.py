"""`stats`, `compare` and `find`: what the steps of a store show."""
