"""What features mean: patterns, labels, taxonomy and comparison. Results are typed, and nothing is drawn."""
