import pandas as pd
import pytest

import ssae
import tiny


def said(step):
    """A backbone with random weights tells steps apart only by their words."""
    return (
        f"Hmm, check {len(step.text)}: check, check, check?!"
        if step.metadata["kind"] == "check"
        else step.text
    )


@pytest.fixture(scope="session")
def store(with_head, tmp_path_factory):
    """Planted traces with a random head's moves. Each has `half`, and each step says whether it `checks`."""
    rows = [
        {"id": f"{number:03d}", "question": trace.question, "steps": list(map(said, trace.steps))}
        | {"half": number % 2, "checks": [step.metadata["kind"] == "check" for step in trace.steps]}
        for number, trace in enumerate(tiny.TRACES)
    ]
    folder = tmp_path_factory.mktemp("teaching") / "store"
    ssae.annotate(rows, with_head, folder, cache=False)
    return folder


@pytest.fixture(scope="session")
def truth(store):
    """A row for each step of `store`, whose label is true if the step is a check."""
    rows = [
        (trace.id, place, step.metadata["checks"], step.text, trace.metadata["half"])
        for _, trace in ssae.CodeStore(store).traces()
        for place, step in enumerate(trace.steps)
    ]
    return pd.DataFrame(rows, columns=["trace_id", "step", "label", "text", "half"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checks.mark.json"


@pytest.fixture
def mark(store, truth, path):
    """Taught with three true steps, and kept in `path`."""
    return ssae.teach(store, "checks", labels=truth[truth.label].head(3), out=path)


@pytest.fixture
def answers(truth):
    """The true labels of some steps that were asked about."""
    return lambda asked: asked[["trace_id", "step"]].merge(truth)
