"""The checker: the saved probes that `check` and `vote` use, and their training."""
