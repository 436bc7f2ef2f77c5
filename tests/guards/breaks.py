"""Every use that the released docs show, and that is meant to work no longer.

A key is a line of a shell example, the start of a line of a Python example, a flag, or "PLACE: NAME" as
`test_shown_names.py` reports it. Its value is words from the entry of CHANGELOG.md that explains the break.
A listed use that still works fails too, so the list cannot go stale.
"""

BREAKS = {
    "feature: role": "`Feature.role`",
    "--role-clusters": "`--role-clusters",
    "ssae export directions --steer verify=1 -o verify.gguf": "`--steer-at throughout`",
}
