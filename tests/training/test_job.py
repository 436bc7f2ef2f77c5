import json
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

import ssae
import tiny
from guards.behaviour import copy_of_sample, load
from ssae import SSAE, SSAEError
from ssae.files import exclusive
from ssae.runs import read_metrics
from ssae.sae.checkpoint import checkpoints
from ssae.store.corpus import question_rank
from ssae.traces.planted import planted_traces
from ssae.training.batches import Batches
from ssae.training.loop import Trainer

PAPER = {"recipe": "paper", "width": 192, "learning_rate": 1e-3, "controller_window": 2}


def train(out, traces=tiny.TRACES, **settings):
    return ssae.train(traces, out, **{"backbone": tiny.backbone()} | tiny.TRAINING | settings)


def weights(folder):
    return load_file(folder / "model.safetensors")


@pytest.fixture
def before_update(monkeypatch):
    """Maps an update's number to something that happens, once, as it starts."""
    events, update = {}, Trainer._update

    def watched(trainer):
        events.pop(trainer.state.update, lambda trainer: None)(trainer)
        return update(trainer)

    monkeypatch.setattr(Trainer, "_update", watched)
    return events


def ctrl_c(trainer):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("settings", [{"idle_steps": 50}, PAPER], ids=["frozen", "paper"])
def test_a_run_stopped_twice_in_its_second_epoch_ends_as_an_unbroken_one(tmp_path, before_update, settings):
    settings = settings | {"backbone": tiny.backbone("gpt2", resid_pdrop=0.1), "epochs": 3}
    whole = train(tmp_path / "whole", **settings).provenance["summary"]
    second_epoch = whole["updates"] // 3 + 1
    before_update |= {second_epoch: ctrl_c, second_epoch + 2: ctrl_c}
    for stop in list(before_update):
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "broken", **settings)
        assert int(checkpoints(tmp_path / "broken")[-1].name) == stop + 1
    resumed = train(tmp_path / "broken", **settings).provenance["summary"]
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), atol=0, rtol=0)
    assert resumed | {"minutes": 0} == whole | {"minutes": 0}
    assert tiny.figures(tmp_path / "broken") == tiny.figures(tmp_path / "whole")


def test_a_checkpoint_from_mid_run_gives_the_codes_of_that_moment(tmp_path, before_update, caplog):
    then = []
    before_update |= {
        4: lambda trainer: then.append(trainer.model.eval().encode(tiny.TRACES[0]).codes) or 1 / 0
    }
    with pytest.raises(ZeroDivisionError):
        train(tmp_path / "out", checkpoint_seconds=0)
    loaded = SSAE.from_pretrained(tmp_path / "out", device="cpu", dtype="float32")
    assert "has not finished" in caplog.text
    assert torch.equal(loaded.encode(tiny.TRACES[0]).codes, then[0])
    assert {path.suffix for path in (tmp_path / "out").rglob("*.*")} == {".json", ".jsonl", ".safetensors"}


def test_training_makes_the_code_matter_and_meets_the_l1_target(tmp_path):
    traces = planted_traces(200)
    model = train(
        tmp_path / "out", traces, min_updates=250, batch_steps=24, learning_rate=5e-3, l1_target=3.5
    )
    unseen = ssae.evaluate(planted_traces(30, seed=1), model)
    assert unseen.nll < min(unseen.nll_shuffled_code, unseen.nll_backbone) - 0.5
    assert unseen.l1 == pytest.approx(3.5, rel=0.15)
    weights = {line["sparsity_weight"] for line in read_metrics(tmp_path / "out") if line["split"] == "train"}
    assert len(weights) > 5


def test_no_trace_of_a_validation_question_is_trained_on(tmp_path, monkeypatch):
    seen, windows = set(), Batches.windows

    def watched(batches, update):
        drawn = windows(batches, update)
        seen.update(window.ids[: window.parts.start[0]].tobytes() for window in drawn)
        return drawn

    monkeypatch.setattr(Batches, "windows", watched)
    pools = [*tiny.TRACES, *(replace(trace, steps=trace.steps[:2]) for trace in tiny.TRACES)]
    model = train(tmp_path / "out", pools, validation_share=0.3)
    for trace in tiny.TRACES:
        (window,) = tiny.windows(model, [trace])
        assert (window.ids[: window.parts.start[0]].tobytes() in seen) == (
            question_rank(trace.question) >= 0.3
        )


@pytest.mark.parametrize("settings", [{}, PAPER], ids=["frozen", "paper"])
def test_accumulating_gradients_changes_nothing(tmp_path, settings):
    train(tmp_path / "one", **settings)
    train(tmp_path / "many", micro_batch_tokens=200, **settings)
    for ours, theirs in zip(tiny.figures(tmp_path / "many"), tiny.figures(tmp_path / "one"), strict=True):
        assert ours == pytest.approx(theirs, rel=2e-3)


def test_a_time_budget_ends_the_schedule_early(tmp_path):
    summary = train(tmp_path / "out", epochs=1e6, minutes=0.01).provenance["summary"]
    assert 1 <= summary["updates"] < 1e5
    assert summary["validation"]


def test_validation_takes_a_small_share_of_a_short_run(tmp_path):
    summary = train(tmp_path / "out", validation_share=0.4, epochs=4).provenance["summary"]
    before_the_last = [line["split"] for line in read_metrics(tmp_path / "out")].count("validation") - 1
    assert before_the_last * summary["validation_steps"] <= summary["epochs"] * summary["training_steps"] / 8


def test_a_budget_spent_on_caching_trains_on_what_was_cached(tmp_path, caplog):
    summary = train(tmp_path / "out", planted_traces(700), minutes=1e-5).provenance["summary"]
    assert "Half of the time budget" in caplog.text
    assert 0 < summary["training_steps"] < 700 * 4


def test_init_starts_from_the_given_weights_and_shape(trained, tmp_path):
    settings = {k: v for k, v in tiny.TRAINING.items() if k != "width"}
    ssae.train(tiny.TRACES[:9], tmp_path / "out", init=trained, learning_rate=1e-9, **settings)
    torch.testing.assert_close(weights(tmp_path / "out"), weights(trained), atol=1e-6, rtol=0)
    with pytest.raises(SSAEError, match="--width is 32, but the initial model has 16"):
        ssae.train(tiny.TRACES, tmp_path / "other", init=trained, width=32)


def test_a_single_question_trains_without_validation(tmp_path, caplog):
    assert train(tmp_path / "out", tiny.TRACES[:1]).provenance["summary"]["validation"] is None
    assert "too few questions" in caplog.text


def test_a_nan_stops_training_and_leaves_the_last_checkpoint_whole(tmp_path, before_update):
    before_update[3] = lambda trainer: trainer.model.decoder.write.bias.data.fill_(torch.nan)
    with pytest.raises(SSAEError, match=r"NaN .* update 4.*00000003"):
        train(tmp_path / "out", checkpoint_seconds=0)
    assert all(t.isfinite().all() for t in SSAE.from_pretrained(tmp_path / "out").weights().values())


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.safetensors", "trainer.json"])
def test_a_truncated_checkpoint_is_named_and_the_one_before_still_resumes(tmp_path, before_update, name):
    before_update[3] = ctrl_c
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "out", checkpoint_seconds=0)
    last = checkpoints(tmp_path / "out")[-1]
    (last / name).write_bytes((last / name).read_bytes()[:50])
    with pytest.raises(SSAEError, match=f"{name} is .*remove {last}"):
        train(tmp_path / "out")
    last.rename(tmp_path / "removed")
    train(tmp_path / "out")
    train(tmp_path / "whole")
    assert tiny.figures(tmp_path / "out") == tiny.figures(tmp_path / "whole")


def test_other_inputs_are_refused_and_the_same_ones_are_not_trained_again(tmp_path, before_update):
    first = train(tmp_path / "out")
    before_update[0] = lambda trainer: pytest.fail("It trained again.")
    assert train(tmp_path / "out", checkpoint_seconds=5).identity() == first.identity()
    with pytest.raises(SSAEError, match=r"l1_target was 4.5, is 3"):
        train(tmp_path / "out", l1_target=3)
    with pytest.raises(SSAEError, match="data was"):
        train(tmp_path / "out", tiny.TRACES[1:])


def test_a_setting_that_a_released_folder_did_not_record_counts_as_it_was_then(tmp_path):
    sample = copy_of_sample(tmp_path)
    data, folder = sample / "data.jsonl", sample / "frozen/model"
    settings = {"backbone": sample / "backbone", "width": 4} | tiny.SAMPLE_TRAINING
    assert ssae.train(data, folder, **settings).identity() == load(sample, "frozen").identity()
    with pytest.raises(SSAEError, match=r"swap_share was .*, is 0.5"):
        ssae.train(data, folder, **settings, swap_share=0.5)


def test_a_cache_that_does_not_fit_the_disk_is_refused_before_the_backbone_reads(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    monkeypatch.setattr(SSAE, "read_states", None)
    with pytest.raises(SSAEError, match=r"needs \d+\.\d [kM]B, .* only 1.0 kB free.* --no-cache"):
        train(tmp_path / "out")


def test_a_folder_has_one_writer(tmp_path):
    with exclusive(tmp_path / "out"), pytest.raises(SSAEError, match="Another process"):
        train(tmp_path / "out")


def test_trackers_get_the_metrics(tmp_path, monkeypatch):
    from accelerate import tracking

    logged = []

    class Notebook(tracking.GeneralTracker):
        name, requires_logging_directory, tracker = "wandb", False, None

        def __init__(self, project):
            super().__init__()

        def log(self, values, step):
            logged.append(values)

    monkeypatch.setitem(tracking.LOGGER_TYPE_TO_CLASS, "wandb", Notebook)
    monkeypatch.setattr(tracking, "_available_trackers", [tracking.LoggerType.WANDB])
    train(tmp_path / "out", trackers=["wandb"])
    assert (
        logged[-1]["validation/nll"]
        == json.loads((tmp_path / "out/metrics.jsonl").read_text().splitlines()[-1])["nll"]
    )
    with pytest.raises(SSAEError, match="'mlflow'"):
        train(tmp_path / "other", trackers=["mlflow"])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("settings", [{}, PAPER], ids=["frozen", "paper"])
def test_16_bits_learn_as_float32_does(tmp_path, settings, dtype):
    settings = settings | {"warmup_updates": 0, "traces": tiny.TRACES[:12], "epochs": 3}
    if "recipe" not in settings:  # Rounding changes which behaviours so few steps give, so both share theirs.
        train(tmp_path / "start", **settings | {"epochs": 0.01})
        settings["init"] = tmp_path / "start"
    exact, fast = (train(tmp_path / d, **settings | {"dtype": d}) for d in ("float32", dtype))
    nlls = [model.provenance["summary"]["validation"]["nll"] for model in (exact, fast)]
    assert nlls[1] == pytest.approx(nlls[0], abs=0.05)


@pytest.mark.parametrize(("target", "is_missed"), [(0.5, True), (50, False)])
def test_a_run_that_ends_above_its_l1_target_says_so(tmp_path, caplog, target, is_missed):
    ssae.train(tiny.TRACES[:4], tmp_path / "out", backbone=tiny.backbone(), l1_target=target, **tiny.TRAINING)
    assert ("above its target" in caplog.text) == is_missed
