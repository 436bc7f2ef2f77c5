"""The `ssae` command: picks a subcommand, and turns bad input into one message."""

import difflib
import os
import sys
from collections.abc import Sequence

from ssae._version import __version__
from ssae.cli.output import standard_output
from ssae.console import StandardError, log, printable
from ssae.errors import SSAEError, first_line, is_out_of_memory, naming_flags

JOBS = {
    "Start here": {
        "annotate": "Name each step's move, marks and behaviour features",
        "teach": "Teach a mark of your own from a few examples, and audit it",
        "stats": "Count moves, their order, and the thinking after the answer",
        "compare": "Find the moves and features that separate two sets of traces",
        "find": "Find steps by move, mark or feature, or like a given one",
        "discover": "Find kinds of step that you did not think to ask about",
        "run": "Run every stage, ending in a report",
    },
    "Read and keep traces": {
        "steps": "Show how data is read and split into steps",
        "encode": "Write each step's code to a Parquet store",
        "table": "Write a row for each trace, as CSV or Parquet",
    },
    "Explore": {
        "report": "Write a run's explorer as one HTML file",
        "serve": "Explore a run live: paste traces, and steer steps",
    },
    "Make a model, and name its features": {
        "train": "Train a model, or resume its training",
        "evaluate": "Measure reconstruction and sparsity",
        "explain": "Find each feature's patterns, label and category",
        "fit-moves": "Fit a head for moves to your own labels",
    },
    "Find errors, and choose answers": {
        "check": "Score each step, and find the first wrong one",
        "vote": "Choose an answer among each question's solutions",
        "probe": "Probe the codes beside baselines, and train the checker",
    },
    "Sample and steer": {
        "sample": "Sample solutions to questions from a language model",
        "settle": "Find the step from which a model's answer no longer changes",
        "directions": "Fit vectors that steer a language model's moves",
        "sweep": "Measure what steering does, beside a random vector and a prompt",
        "export": "Write steering vectors as a control vector for llama.cpp",
        "steer": "Edit a step's code and decode it",
    },
}
"""Each command with its purpose, in the groups and the order of `ssae --help`."""
COMMANDS = {name: purpose for job in JOBS.values() for name, purpose in job.items()}
_READ_ONCE = ("encode", "annotate", "stats", "compare", "find", "table", "check")
"""The commands that pass each trace through the model once, and neither train nor generate."""


def _keep_few_kernels() -> None:
    """Make this process forget old CPU kernels. Call it before the first matrix product.

    In bfloat16, torch compiles kernels of about a megabyte for each shape of batch, and keeps a thousand.
    Reading meets a shape once in a long while. Training repeats its shapes, so it must not call this.
    """
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "16")  # One pass uses about five kernels.


def _show_commands() -> None:
    print("usage: ssae COMMAND ...\n\nRead a language model's reasoning step by step.")
    for job, commands in JOBS.items():
        print(f"\n{job}:")
        for name, purpose in commands.items():
            print(f"  {name:<11}{purpose}")
    print("\nTry `ssae annotate thinking --limit 1`. `ssae COMMAND --help` shows an example and options.")


def _dispatch(name: str = "--help", *args: str) -> None:
    if name in COMMANDS:
        from ssae.cli.parsing import load, parse

        if name in _READ_ONCE:
            _keep_few_kernels()
        kind, run = load(name)
        run(*parse(kind, name, list(args)))
    elif name in ("-h", "--help", "--help-all"):
        _show_commands()
    elif name == "--version":
        print(__version__)
    else:
        hint = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, COMMANDS, 1))
        raise SSAEError(f"There is no command {name!r}.{hint} Choose from {', '.join(COMMANDS)}.")


def main(args: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    handler = StandardError()
    log.addHandler(handler)
    try:
        with naming_flags(), standard_output():
            _dispatch(*(sys.argv[1:] if args is None else args))
    except BrokenPipeError:
        print("error: A worker or a connection closed before the work was done.", file=sys.stderr)
        return 2
    except (SSAEError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        mend = "Use fewer traces with --limit, or a smaller batch or model."
        print(f"error: Memory ran out ({printable(first_line(error))}). {mend}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. The same command resumes where it can.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return 0
