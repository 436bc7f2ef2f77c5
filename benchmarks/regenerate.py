"""Every table and figure of the docs, into OUT/results.md and OUT/figures. Run it again to resume.

python benchmarks/regenerate.py DATA_FOLDER OUT [--quick] [--released SRC] [--only JOB ...]

It takes many hours on 2 cores. --quick runs the same jobs within an hour, on a few rows of each file and a
tiny random backbone, so its figures mean nothing, and leaves out the model that thinks. The jobs that compare
with an earlier release run only with --released.
Most jobs need the model that `gsm8k` or `think_small` makes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from scale import TINY_BACKBONE

HERE = Path(__file__).parent
QUICK_ROWS = {"gsm8k/train.jsonl": 80, "long/r1_traces.jsonl": 5, "errors/processbench_olympiadbench.json": 8}
FIGURES = {
    "probes.svg": "probing/maths-recall/probes.svg",
    "voting.svg": "voting/gsm8k-8/accuracy.svg",
    "explorer.png": "screenshot/explorer.png",
}


def jobs(data: Path, out: Path, tiny: str | None, released: Path | None) -> dict[str, list]:
    """In an order that makes each model before it is used."""
    model, train, test = out / "gsm8k/run", data / "gsm8k/train.jsonl", data / "gsm8k/test.jsonl"
    small = [f"--backbone={tiny}", "--epochs=1", "--min-updates=0"] if tiny else []
    brief = ["--minutes=0.05"] if tiny else []
    no_search = ["--explain-minutes=0"] * bool(tiny)
    paper = ["--config", HERE / "paper_cpu.toml", *small, *brief, *["--keep-layers=1"] * bool(tiny)]
    labeller = tiny or "HuggingFaceTB/SmolLM2-360M-Instruct"
    bag = out / "bag"
    thinker, large = out / "think_small/think-small", out / "math_large/math-large"
    labelled, hinted = out / "labelled_steps", out / "hinted_steps"
    against_released = {
        "reading_against": ["reading_against.py", data, released],
        "against_released": ["against_released.py", data, released],
        "codes_only": ["codes_only.py", data, released, 200 if tiny else 6000],
    }
    return {
        "reading_quality": ["reading_quality.py", data],
        "reading_speed": ["reading_speed.py", data],
        "reading_cut_off": ["reading_cut_off.py", data],
        "calculations": ["slips.py", data, "calculations", *["--released", released] * bool(released)],
        "repeated_calculation": ["slips.py", data, "loop"],
        "first_answer": ["first_answer.py", data],
        "preset_costs": ["preset_costs.py", data],
        "gsm8k": ["gsm8k.py", data, out / "gsm8k", *small, *no_search],
        "bag": ["ssae", "train", train, "-o", bag, "--architecture=bag", *small],
        "bag_figures": ["ssae", "evaluate", test, "-m", bag],
        "explain": ["ssae", "explain", train, "-m", model, "--test", test, *(brief or ["--minutes=5"])],
        "labels": ["ssae", "explain", train, "-m", model, "--test", test, "-o", out / "labelled", *brief,
                   "--llm", labeller, f"--llm-features={1 if tiny else 12}"],
        "content": ["content.py", data, 4 if tiny else 120, model, bag],
        "think_small": ["think_small.py", data, thinker.parent],
        "labelled_steps": ["ssae", "annotate", data / "thinking/moves.jsonl", "-m", thinker, "-o", labelled],
        "concepts": ["concepts.py", labelled],
        "audits": ["audits.py", labelled, *(["--audits=2"] if tiny else [])],
        "find_like": ["find_like.py", labelled],
        "teaching": ["teaching.py", labelled, *(["--seeds=1"] if tiny else [])],
        "known_puzzle": ["known_puzzle.py", labelled, out / "known_puzzle.mark.json"],
        "model_labels": ["model_labels.py", labelled, *([f"--llm={tiny}"] if tiny else [])],
        "hinted_steps": ["ssae", "annotate", data / "thinking/hints.jsonl.xz", "-m", thinker, "-o", hinted,
                         *(["--limit=60"] if tiny else [])],
        "discovering": ["discovering.py", "hints", hinted],
        "chance_discoveries": ["discovering.py", "shuffled", hinted, "swayed"],
        "unfamiliar": ["unfamiliar.py", data, *([1] if tiny else [])],
        "behaviours": ["behaviours.py", data, out / "behaviours", thinker],
        "layouts": ["layouts.py", data, out / "layouts"],
        "ten_features": ["ten_features.py", thinker],
        "held_out_moves": ["held_out_moves.py", data, out / "held_out_moves", thinker],
        "swaps": ["swaps.py", data, thinker],
        "features": ["features.py", data, out / "features"],
        "halves": ["halves.py", model, test],
        "switching": ["steering.py", "switching", model, test],
        "pairs": ["steering.py", "pairs", model, data / "pools/gsm8k_12.jsonl"],
        "latency": ["steering.py", "latency", model, test],
        "sweep_judges": ["sweep_judges.py", data],
        "choosing": ["choosing.py", data, out / "choosing"],
        "directions": ["directions.py", data, out / "directions", "effects", "samples", "speed", "fitting",
                       *[f"--llm={tiny}", "--questions=2", "--up=verify", "--down"] * bool(tiny)],
        **({} if tiny else {"thinking_model": ["thinking_model.py", data, out / "thinking_model"]}),
        "corpus": ["corpus.py", out / "corpus"],
        "math_small": ["math_small.py", data, out / "math_small"],
        "math_large": ["math_large.py", data, large.parent],
        "large_checker": ["large_checker.py", data, large, out / "large_checker"],
        "thinking_verdicts": ["slips.py", data, "thinking"],
        "probing": ["probing.py", data, model, out / "probing"],
        "checker": ["checker.py", data, model, out / "checker"],
        "voting": ["voting.py", data, model, out / "voting"],
        "report_size": ["report_size.py", out / "report_size", 1000 if tiny else 100_000],
        "thinking_report": ["report_size.py", out / "thinking_report", 300 if tiny else 100_000,
                            "--thinking", data],
        "thinking_run": ["ssae", "run", "thinking", "-m", "think-small", "-o", out / "thinking"],
        "screenshot": ["screenshot.py", out / "thinking/report.html", out / FIGURES["explorer.png"]],
        "annotate_speed": ["annotate_speed.py", data, *([2] if tiny else [])],
        "generation": ["generation.py", *([f"--llm={tiny}", "--replies=4", "--median=8"] if tiny else [])],
        "encode_speed": ["encode_speed.py", data, model, 220],
        "encode_memory": ["encode_memory.py", 10 if tiny else 2000],
        "stats_speed": ["stats_speed.py", f"--steps={10_000 if tiny else 1_000_000}"],
        "voting_memory": ["voting_memory.py"],
        "scaling": ["scaling.py", 4 if tiny else 1000],
        "paper_speed": ["paper_speed.py", data],
        "paper_training": ["ssae", "train", train, "-o", out / "paper", *paper],
        "paper_figures": ["ssae", "evaluate", test, "-m", out / "paper", "--limit=250"],
    } | (against_released if released else {})  # fmt: skip


def shrink(data: Path, out: Path) -> tuple[Path, str]:
    """A folder with a few evenly spaced rows of each file, and a tiny backbone."""
    small, backbone = out / "data", out / "backbone"
    if not backbone.exists():
        for path in data.glob("*/*"):
            name = path.relative_to(data)
            (small / name).parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".xz":  # The files of labels/ name their rows by number, so they stay whole.
                shutil.copyfile(path, small / name)
                continue
            text = path.read_text(encoding="utf-8")
            rows = json.loads(text) if path.suffix == ".json" else text.removesuffix("\n").split("\n")
            rows = rows[:: max(len(rows) // QUICK_ROWS.get(name.as_posix(), 16), 1)]
            text = json.dumps(rows) if path.suffix == ".json" else "\n".join(rows) + "\n"
            (small / name).write_text(text, encoding="utf-8")
        sys.path.insert(0, str(HERE.parent / "tests"))
        import tiny

        shutil.copytree(tiny.backbone(max_position_embeddings=4096), backbone)
        (backbone / "chat_template.jinja").write_text("{{ messages[0].content }}\n")
    return small, str(backbone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--released", type=Path, metavar="SRC", help="the src folder of an earlier release")
    parser.add_argument("--only", nargs="+", choices=jobs(HERE, HERE, None, HERE), metavar="JOB")
    given = parser.parse_args()
    if lacking := set(given.only or ()) - set(jobs(HERE, HERE, None, given.released)):
        parser.error(f"{min(lacking)} compares with an earlier release. Give its source with --released.")
    if not (given.data / "gsm8k/train.jsonl").is_file():
        parser.error(f"{given.data} has no gsm8k/train.jsonl. docs/measurements.md lists what it must hold.")
    out = given.out.resolve() / "quick" if given.quick else given.out.resolve()
    data, tiny = shrink(given.data, out) if given.quick else (given.data, None)
    # Later jobs read the states that the first one cached.
    environment = (
        os.environ | {"SSAE_CACHE": str(out / "gsm8k/cache")} | ({TINY_BACKBONE: tiny} if tiny else {})
    )
    (out / "results").mkdir(parents=True, exist_ok=True)
    (out / "figures").mkdir(exist_ok=True)

    sections, failed = [], []
    for name, (program, *args) in jobs(data, out, tiny, given.released).items():
        result = out / "results" / f"{name}.txt"
        if not result.exists() and name in (given.only or [name]):
            print(f"== {name}", file=sys.stderr, flush=True)
            command = [sys.executable, *(["-m", "ssae"] if program == "ssae" else [HERE / program]), *args]
            ended = subprocess.run(
                list(map(str, command)), env=environment, stdout=subprocess.PIPE, text=True
            )
            if ended.returncode:
                failed.append(name)
            else:
                result.write_text(ended.stdout, encoding="utf-8")
        if result.exists():
            sections.append(f"## {name}\n\n```\n{result.read_text(encoding='utf-8')}```\n")
    (out / "results.md").write_text("\n".join(sections), encoding="utf-8")
    for name, source in FIGURES.items():
        if (out / source).exists():
            shutil.copy(out / source, out / "figures" / name)
    print(f"{len(sections)} jobs are in {out / 'results.md'}.")
    sys.exit(f"These failed: {', '.join(failed)}." if failed else None)


main()
