"""Programs in processes of their own. They fork from one server, so that torch is imported once."""

import multiprocessing
import os
import runpy
import sys

_FORKS = multiprocessing.get_context("forkserver")
# Nothing of ssae or accelerate is set up yet: both read the rank from the environment.
_FORKS.set_forkserver_preload(
    [
        "accelerate",
        "matplotlib.figure",
        "sklearn.cluster",
        "torch._dynamo",
        "transformers.models.auto.modeling_auto",
        "transformers.models.auto.tokenization_auto",
        "transformers.models.llama.modeling_llama",
    ]
)


def _run(program, args, environment):
    os.environ.update(environment)
    sys.argv = [program, *args]
    (runpy.run_path if program.endswith(".py") else runpy.run_module)(program, run_name="__main__")


def start(program, args, environment):
    """`program` is a module's name or a file."""
    process = _FORKS.Process(target=_run, args=(program, list(map(str, args)), os.environ | environment))
    process.start()
    return process


def statuses(processes):
    for process in processes:
        process.join(300)
    return [process.exitcode for process in processes]
