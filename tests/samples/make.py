"""Writes a tiny sample of every stored format: python tests/samples/make.py tests/samples/NEW_FOLDER

Run it when a format's version changes. The samples of released versions stay as they are.
"""

import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1]))
import ssae
import tiny
from ssae.traces.planted import write_planted
from ssae.training.loop import Trainer

with tempfile.TemporaryDirectory(prefix="ssae-") as name:
    folder = Path(name)
    small = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "head_dim": 2,
        "intermediate_size": 4,
    }
    shutil.copytree(tiny.backbone(**small), folder / "backbone")
    write_planted(data := folder / "data.jsonl", 3)
    settings = tiny.SAMPLE_TRAINING | {"backbone": folder / "backbone"}
    ssae.run(data, folder / "frozen", width=4, **settings)
    ssae.run(
        data, folder / "paper", recipe="paper", lora_rank=1, code_mlp=True, explain_minutes=0, **settings
    )
    pools = tiny.sums(15, wrong_share=0) + tiny.sums(15, wrong_share=1)
    ssae.probe(pools, folder / "frozen", targets=["correctness"], inputs=["naive", "code"], cache=False)
    ssae.vote(pools, folder / "frozen", folder / "voting", cache=False)
    with (
        patch.object(Trainer, "_record", lambda *_: signal.raise_signal(signal.SIGINT)),
        suppress(KeyboardInterrupt),
    ):
        ssae.train(data, folder / "stopped", width=4, **settings)
    shutil.copytree(folder, sys.argv[1], ignore=shutil.ignore_patterns("report.html", "*.svg"))
