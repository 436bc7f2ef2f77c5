"""`check`, the paper's probes, and voting: whether a step or a solution is right."""
