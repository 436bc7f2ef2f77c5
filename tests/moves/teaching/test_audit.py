import numpy as np
import pytest

import ssae
from ssae.moves.teaching.audit import priority_sample
from ssae.store.marks import MarkRecord


def test_weighting_by_the_inclusions_gives_each_step_its_due():
    sizes, totals, draws = np.array([20, 8, 4, 2, 2, 1, 1, 1.0]), np.zeros(8), 4000
    for seed in range(draws):
        places, inclusions = priority_sample(sizes, 4, seed)
        totals[places] += 1 / inclusions
    np.testing.assert_allclose(totals / draws, 1, atol=0.12)


def test_an_audit_leaves_out_taught_steps_and_teaching_leaves_out_audited_ones(mark, truth, caplog):
    audit, taught = mark.audit(30), {(label.trace_id, label.step) for label in mark.record.labels}
    asked = mark.to_label(len(truth))
    assert len(set(audit.places) - taught) == 30
    assert not set(audit.places) & set(zip(asked.trace_id, asked.step, strict=True))
    weights = mark.record.weights
    mark.add_labels(audit.to_label(5).assign(label=True))
    assert mark.record.weights == weights
    assert "does not learn from them" in caplog.text


def test_an_audit_of_every_step_gives_the_true_precision_and_recall(store, truth, mark, path):
    audit = ssae.teach(store, "checks", out=path, audit=True, count=999, label_field="checks").audit()
    rest = truth.join(mark.score().marked).drop(truth[truth.label].index[:3])
    hits = (rest.label & rest.marked).sum()
    assert audit.accuracy().precision.value == pytest.approx(hits / rest.marked.sum())
    assert audit.accuracy().recall.value == pytest.approx(hits / rest.label.sum())


def test_a_mark_of_the_head_is_audited_as_it_is(store, truth, path):
    mark = ssae.teach(store, "doubt", out=path, audit=True, count=999, label_field="checks")
    assert not mark.record.weights
    marks = ssae.CodeStore(store).table(["marks"])["marks"].to_pylist()
    doubts = np.array(["doubt" in each for each in marks])
    assert mark.audit().accuracy().precision.value == pytest.approx(truth.label[doubts].mean())


def test_an_audit_resumes_undoes_and_grows_with_its_answers(store, mark, path):
    audit = mark.audit(10)
    for label in (True, None, False):
        audit.answer(ask := audit.next_step(), label)
    assert audit.undo() == ask == audit.next_step()
    assert audit.to_pandas().label.count() == 1
    resumed = ssae.teach(store, "checks", out=path)
    assert (resumed.audit().size, resumed.audit().counts) == (10, (1, 0, 1))
    assert set(resumed.audit(20).places) > set(audit.places)
    assert resumed.audit().counts == (1, 0, 1)
    resumed.answer(resumed.next_step(), False)
    with pytest.raises(ssae.SSAEError, match="cannot grow"):
        resumed.audit(30)


def test_each_set_of_traces_has_its_own_audit(store, mark, path):
    for half in (0, 1, 0):
        places = (
            ssae.teach(store, "checks", out=path, audit=True, count=9, where=f"half={half}").audit().places
        )
        assert {int(trace_id) % 2 for trace_id, _ in places} == {half}
    assert len(MarkRecord.read(path).draws) == 2
