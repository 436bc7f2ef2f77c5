"""What is going on in some traces that nobody thought to ask about. `discover.py` has the whole course."""
