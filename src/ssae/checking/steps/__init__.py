"""What probes and the checker read of a step: its code, and what its text and log-probabilities show."""
