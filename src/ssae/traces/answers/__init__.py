"""Final answers: finding them, comparing them, and judging them."""
