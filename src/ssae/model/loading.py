"""What is common to loading any transformers model: a backbone, or one that writes."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import transformers
from transformers.utils.hub import cached_file, get_checkpoint_shard_files

from ssae.errors import SSAEError, first_line

_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
"""In the order in which transformers looks for them."""


@contextmanager
def loading(what: str, mend: str = "") -> Iterator[None]:
    """One message for any failure. Reports on unused weights are hidden, and so are progress bars in logs."""
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    hidden = logging.is_progress_bar_enabled() and not sys.stderr.isatty()
    logging.set_verbosity_error()
    if hidden:
        logging.disable_progress_bar()
    try:
        yield
    except SSAEError:
        raise
    except Exception as error:  # The Hub client, transformers and safetensors share no base class.
        raise SSAEError(
            f"{what} cannot be loaded: {first_line(error).rstrip('.')}. "
            f"Give the Hub id or the folder of a causal language model{mend}."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if hidden:
            logging.enable_progress_bar()


def fetch_weights(source: str, revision: str | None) -> Path:
    """The folder with a model's weights, which are downloaded if need be, but not loaded."""
    for name in _WEIGHT_FILES:
        if found := cached_file(source, name, revision=revision, _raise_exceptions_for_missing_entries=False):
            if name.endswith(".json"):
                get_checkpoint_shard_files(source, found, revision=revision)
            return Path(found).parent
    raise FileNotFoundError(f"It has no {_WEIGHT_FILES[0]}")


def load_whole(source: str, what: str, kind: Any = None, **options: Any) -> Any:
    """A model of the Auto class `kind`, by default a causal language model. Call it while `loading`.

    transformers would fill missing weights at random, and this refuses them.
    """
    kind = kind or transformers.AutoModelForCausalLM
    model, report = kind.from_pretrained(source, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise SSAEError(f"{what} is no whole causal language model: it lacks {missing[0]}.")
    return model.eval()


def cache_name(model: Any) -> str:
    """transformers has three names for it, by version and architecture."""
    known = inspect.signature(model.forward).parameters
    return next((name for name in ("cache", "cache_params") if name in known), "past_key_values")
