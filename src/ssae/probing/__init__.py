"""Probes of the codes beside their baselines, and scores for steps."""
