"""Whether a step or a solution is right.

- `check.py` is `ssae check`. It gives `verdicts` from a trace's `false_calculations` and from the checker.
- `probe.py` is `ssae probe`. It trains the paper's `probes/`, and the `checker/`.
- `voting/` is `ssae vote`, which weights solutions by the checker's scores.
- `steps/` is what all of these read of a step.
"""
