from dataclasses import replace

import pytest

import ssae
import stores
from ssae.store.audits import fingerprint
from ssae.store.marks import Draw, DrawnStep, MarkRecord

LINES = {
    "plain": ["work: Right?", "work: Sure?", "work: One", "work: Two"],
    "coy": ["work: Right?", "work: I doubt it", "work: One", "work: Two"],
}
"""Half of the steps of each doubt, but the head knows doubt only by a question mark."""
TRACES = [
    stores.trace(f"q{n}", lines, metadata={"style": style, "size": n % 3})
    for n in range(60)
    for style, lines in LINES.items()
]


def audit_of(traces, every=2, name="doubt", label=lambda place: place < 2):
    names = [fingerprint(trace.question, [step.text for step in trace.steps]) for trace in traces]
    steps = [
        DrawnStep(trace, "", place, "", 1 / every, label=label(place), source="user")
        for number, trace in enumerate(names)
        if number // 2 % every == 0
        for place in range(4)
    ]
    return MarkRecord(name, "m", head="h", draws=(Draw(tuple(names), tuple(steps)),))


def shares(found, name="doubt"):
    return {row.group: row for row in found.shares if row.name == name}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return stores.write(tmp_path_factory.mktemp("store"), TRACES)


def test_each_group_is_corrected_for_the_mistakes_in_it(store, cli, tmp_path):
    found = ssae.stats(store, by="style", marks=audit_of(TRACES))
    coy, plain = shares(found).values()
    assert (coy.uncorrected.value, plain.uncorrected.value) == (0.25, 0.5)
    assert (coy.steps.value, plain.steps.value, coy.tokens.value) == pytest.approx((0.5, 0.5, 4 / 6))
    assert 0.25 < coy.steps.low < 0.5 < coy.steps.high
    assert [(row.precision.value, row.recall.value) for row in found.audits] == [(1, 0.5), (1, 1)]
    audit_of(TRACES).write(file := tmp_path / "doubt.mark.json")
    _, out, _ = cli("stats", store, "--by", "style", "--marks", file, "--plot", tmp_path / "plot.svg")
    assert "Corrected for the classifier's mistakes" in out and "recall" in out


def test_a_difference_that_only_the_classifier_sees_is_no_discovery(store, cli, tmp_path):
    def doubt(**marks):
        found = ssae.compare(store, by="style", **marks)
        return next(row for row in found.moves if row.label == "doubt"), found.notes[0]

    (plain, note), (corrected, _) = doubt(), doubt(marks=audit_of(TRACES))
    assert plain.significant and "not corrected" in note
    assert not corrected.significant and corrected.interval[0] < -0.02 < 0.02 < corrected.interval[1]
    assert corrected.uncorrected == (plain.rate_a, plain.rate_b)
    audit_of(TRACES).write(file := tmp_path / "doubt.mark.json")
    assert "doubt *" in cli("compare", store, "--by", "style", "--marks", file)[1]


def test_a_move_is_corrected_as_a_mark_is(store):
    found = ssae.stats(store, marks=audit_of(TRACES, name="work", label=lambda place: place > 0))
    assert shares(found, "work")["all"].steps.value == pytest.approx(0.75)


def test_an_audit_corrects_only_the_traces_that_it_was_drawn_from(store):
    mark = audit_of(TRACES[1::2])
    found = ssae.stats(store, by="style", marks=mark)
    assert [row.uncorrected is None for row in shares(found).values()] == [False, True]
    assert "“plain”: its audit was not drawn from" in found.notes[-1]
    assert not ssae.stats(store, marks=mark).audits
    assert ssae.stats(store, where="style=coy", marks=mark).audits
    assert not any(row.uncorrected for row in ssae.compare(store, by="style", marks=mark).moves)


def test_an_audit_knows_its_traces_under_other_ids_and_in_another_order(tmp_path):
    store = stores.write(tmp_path, [replace(trace, id="x") for trace in TRACES[::-1]])
    assert shares(ssae.stats(store, marks=audit_of(TRACES)))["all"].steps.value == pytest.approx(0.5)


def test_too_few_labels_correct_nothing(store):
    found = ssae.stats(store, by="style", marks=audit_of(TRACES, every=20))
    assert not found.audits and "fewer than 20 labels" in found.notes[-1]


def test_unfamiliar_steps_count_in_lengths_and_in_no_rate(tmp_path, caplog):
    lines = ["set up: A", "unfamiliar: 等 等", "work: B?", "check: C"]
    store = stores.write(tmp_path, [stores.trace(f"q{n}", lines, metadata={"side": n % 2}) for n in range(4)])
    found = ssae.stats(store)
    assert (found.traces[0].steps, found.traces[0].unfamiliar, found.traces[0].thinking_tokens.value) == (
        12,
        4,
        5,
    )
    assert shares(found)["all"].steps.value == 1 / 3
    assert [(row.move, row.next) for row in found.transitions if row.count] == [("work", "check")]
    assert "4 of the 16 steps (25%) are unfamiliar" in found.notes[0]
    compared = ssae.compare(store, by="side")
    assert (compared.a.steps, compared.a.unfamiliar) == (6, 2) and "unfamiliar" in compared.notes[0]
    row = ssae.table(store).iloc[0]
    assert (row.steps, row.unfamiliar_steps, row.mark_doubt) == (3, 1, 1 / 3) and "unfamiliar" in caplog.text


@pytest.mark.parametrize("by", ["side", "size"])
def test_data_that_is_all_unfamiliar_says_that_nothing_is_left(tmp_path, cli, by):
    traces = [
        stores.trace(f"q{n}", ["unfamiliar: 等"], metadata={"side": n % 2, "size": n}) for n in range(4)
    ]
    store = stores.write(tmp_path / "store", traces)
    status, out, _ = cli("stats", store, "--by", by, "--plot", tmp_path / "plot.svg")
    assert status == 0 and "nothing is left" in " ".join(out.split())
    assert ssae.table(store).mark_doubt.isna().all()
    with pytest.raises(ssae.SSAEError, match=r"no step to compare.*are unfamiliar"):
        ssae.compare(store, by="side")
