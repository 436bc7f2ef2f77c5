import inspect
from dataclasses import dataclass, field

import pytest

import ssae
from reference import GENERATED, ROOT
from ssae.signatures import takes


@dataclass(frozen=True)
class Inner:
    depth: int = 3
    """How deep, with --top-k."""


@dataclass(frozen=True)
class Outer:
    inner: Inner = field(default_factory=Inner)
    top_k: int | None = None
    """How many."""


@takes(Outer)
def search(data, *, exact=False, **settings):
    """Search."""
    return data, exact, settings


def test_the_fields_of_configs_show_in_the_signature_and_the_docstring():
    assert (
        str(inspect.signature(search)) == "(data, *, exact=False, depth: int = 3, top_k: int | None = None)"
    )
    assert (
        search.__doc__ == "Search.\n\nKeyword Args:\n    depth: How deep, with `top_k`.\n    top_k: How many."
    )


def test_only_the_given_settings_are_passed_on():
    assert search(1, depth=2) == (1, False, {"depth": 2})


def test_a_misspelt_keyword_gets_the_nearest_of_all_that_the_function_has():
    with pytest.raises(ssae.SSAEError, match=r"no setting 'exakt'\. Did you mean 'exact'"):
        search(1, exakt=True)


@pytest.mark.parametrize("name", GENERATED)
def test_generated_files_are_current(name):
    is_current = (ROOT / name).read_text(encoding="utf-8") == GENERATED[name]()
    assert is_current, f"{name} is out of date. Run `make reference`."
