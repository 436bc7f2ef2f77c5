"""A program written against the first release keeps working. Additions pass; a removal fails."""

import pytest

from guards import surface


def broken_calls(before, now):
    """The ways in which a call that suited the arguments `before` would go wrong with those of `now`."""

    def parse(arguments):
        starred = [at for at, text in enumerate(arguments) if text.startswith("*")]
        named = [text.partition("=") for text in arguments if not text.startswith("*")]
        positional = [name for name, _, _ in named][: starred[0] if starred else None]
        return positional, {name: default for name, _, default in named}

    (old_order, old_defaults), (order, defaults) = parse(before), parse(now)
    faults = []
    if order[: len(old_order)] != old_order:
        faults.append(f"the positional arguments were {old_order}")
    for name, default in old_defaults.items():
        if name not in defaults:
            faults.append(f"{name} is gone")
        elif default and defaults[name] != default:
            faults.append(f"the default of {name} was {default}")
    faults += [f"{name} is new and required" for name in defaults.keys() - old_defaults if not defaults[name]]
    if any(text.startswith("**") for text in before) and not any(text.startswith("**") for text in now):
        faults.append("keyword settings are no longer taken")
    return faults


@pytest.mark.parametrize(
    ("now", "is_broken"),
    [
        ("a b=1 * c=2 **more", False),
        ("a=0 b=1 c=2 * d=3 **settings", False),
        ("b a=1 * c=2 **more", True),
        ("a * b=1 c=2 **more", True),
        ("a b=5 * c=2 **more", True),
        ("a b=1 **more", True),
        ("a b=1 * c=2 d **more", True),
        ("a b=1 * c=2", True),
    ],
)
def test_the_guard_tells_additions_from_breaks(now, is_broken):
    assert bool(broken_calls(["a", "b=1", "*", "c=2", "**more"], now.split())) == is_broken


def test_every_released_name_takes_its_released_arguments():
    now, faults = surface.python_api(), {}
    for name, before in surface.released("api").items():
        if name not in now:
            faults[name] = "is gone"
        elif before is not None and now[name] is None:
            faults[name] = "can no longer be called"
        elif before is not None and (broken := broken_calls(before, now[name])):
            faults[name] = broken
    assert not faults


@pytest.mark.parametrize("command", surface.released("flags"))
def test_every_released_command_has_its_released_flags(command):
    assert not set(surface.released("flags")[command]) - set(surface.flags(command))
