"""What is common to loading any transformers model: a backbone, or one that writes."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers

from ssae.errors import SSAEError, first_line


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


def load_whole(source: str, what: str, **options: Any) -> Any:
    """Call it while `loading`. transformers would fill missing weights at random."""
    loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
        source, output_loading_info=True, **options
    )
    if missing := sorted(loaded[1]["missing_keys"]):
        raise SSAEError(f"{what} is no whole causal language model: it lacks {missing[0]}.")
    return loaded[0].eval()


def cache_name(model: Any) -> str:
    """transformers has three names for it, by version and architecture."""
    known = inspect.signature(model.forward).parameters
    return next((name for name in ("cache", "cache_params") if name in known), "past_key_values")
