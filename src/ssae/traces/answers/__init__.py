"""Final answers: finding them, and comparing them."""
