import tiny


def test_a_model_of_behaviours_alone_is_analysed_but_neither_evaluated_nor_steered(data, tmp_path, cli):
    run = tmp_path / "run"
    training = ("--backbone", tiny.backbone(), "--behaviours-only", "--behaviours", 12)
    status, summary, _ = cli("run", data, "-o", run, *training, "--json")
    assert (status, summary["evaluation"]) == (0, None)
    for command in (
        ("explain", run),
        ("compare", run, "--by", "correct"),
        ("probe", run, "--probes", "linear", "--targets", "length"),  # From every input.
        ("probe", run, "--probes", "linear", "--inputs", "code"),  # Every target.
        ("report", run),
    ):
        status, _, error = cli(*command)
        assert status == 0, error
    for command in (("evaluate", run), ("steer", data, "-m", run, "--step", 0, "--on", 1)):
        status, _, error = cli(*command)
        assert status != 0
        assert "no decoder" in error
