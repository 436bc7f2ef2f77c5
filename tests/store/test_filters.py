import pytest

import ssae
import stores


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    fields = [
        {"lr": 1e-5, "k": 10, "seed": 2**60},
        {"lr": "0.00001", "k": 10.0, "seed": 2**60 + 1},
        {"lr": 3e-4, "k": "1e1"},
        {"lr": "none", "k": 9},
    ]
    traces = [stores.trace(f"q{n}", ["work: A"], metadata=metadata) for n, metadata in enumerate(fields)]
    return stores.write(tmp_path_factory.mktemp("store"), traces)


@pytest.mark.parametrize(
    ("where", "traces"),
    [
        ("lr=1e-5", [0, 1]),
        ("lr!=1e-5", [2, 3]),
        ("lr>=0.0003", [2]),
        ("k=10.00", [0, 1, 2]),
        (f"seed={2**60 + 1}", [1]),
    ],
)
def test_a_filter_compares_numbers_as_numbers(store, where, traces, caplog):
    assert [step.trace for step in ssae.find(store, move="work", where=where, order="data")] == traces
    assert not caplog.text


def test_the_spellings_of_a_number_are_one_group(store):
    assert [(row.group, row.traces) for row in ssae.stats(store, by="k").traces] == [("9", 1), ("10", 3)]
    assert [row.group for row in ssae.stats(store, by="lr").traces] == ["1e-05", "0.0003", "none"]
    assert ssae.compare(store, by="k").b.traces == 3
    assert ssae.compare(store, by="lr", groups=["1e-5"]).a.traces == 2


@pytest.mark.parametrize("where", ["lr!=1e-6", "lr!~adam"])
def test_an_exclusion_that_excludes_nothing_says_so(store, cli, where):
    status, _, err = cli("stats", store, "--where", where)
    assert status == 0
    assert f"{where} rules out no value: lr has the values 1e-05 (2)" in err
