"""The `ssae` command: picks a subcommand, and turns bad input into one message."""

import importlib
import sys
from collections.abc import Sequence

from ssae._version import __version__
from ssae.cli.output import standard_output
from ssae.console import StandardError, log, printable
from ssae.errors import SSAEError

COMMANDS = {
    "run": "Run every stage, ending in a report",
    "steps": "Show how data is read and split into steps",
    "train": "Train a model, or resume its training",
    "evaluate": "Measure reconstruction and sparsity",
    "encode": "Write each step's code to a Parquet store",
    "explain": "Find each feature's patterns, label and category",
    "compare": "Find the features that separate two sets of traces",
    "steer": "Edit a step's code and decode it",
    "probe": "Probe the codes beside baselines, and train the checker",
    "check": "Score each step, and find the first wrong one",
    "sample": "Sample solutions to questions from a language model",
    "vote": "Choose an answer among each question's solutions",
    "report": "Write a run's explorer as one HTML file",
    "serve": "Explore a run live: paste traces, and steer steps",
}


def _usage() -> str:
    rows = "\n".join(f"  {name:<10}{purpose}" for name, purpose in COMMANDS.items())
    return f"usage: ssae COMMAND ...\n\n{rows}\n\n`ssae COMMAND --help` shows an example and options."


def _run(name: str, args: list[str]) -> None:
    """The command `steps` is the class `Steps` and the function `main` in the module `ssae.cli.steps`."""
    from ssae.cli import parsing

    module = importlib.import_module(f"ssae.cli.{name}")
    module.main(*parsing.parse(getattr(module, name.title()), name, args))


def _dispatch(args: list[str]) -> None:
    if not args or args[0] in ("-h", "--help"):
        print(_usage())
    elif args[0] == "--version":
        print(__version__)
    elif args[0] not in COMMANDS:
        raise SSAEError(f"There is no command {args[0]!r}. Choose from {', '.join(COMMANDS)}.")
    else:
        _run(args[0], args[1:])


def main(args: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    handler = StandardError()
    log.addHandler(handler)
    try:
        with standard_output():
            _dispatch(list(sys.argv[1:] if args is None else args))
    except BrokenPipeError:
        print(
            "error: A worker or a connection closed before the work was done. Run it again.", file=sys.stderr
        )
        return 2
    except (SSAEError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. The same command resumes where it can.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return 0
