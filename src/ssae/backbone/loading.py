"""What is common to loading any transformers model: a backbone, or one that writes."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import transformers
from transformers.utils.hub import cached_file, get_checkpoint_shard_files

from ssae.console import log
from ssae.errors import SSAEError, first_line, is_out_of_memory

_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
"""In the order in which transformers looks for them."""
_SAMPLE_TEXT = "So 12 + 30 = 42, and we are done.\nWait, let me check that."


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
        if is_out_of_memory(error):
            raise SSAEError(
                f"{what} does not fit in memory. Give --dtype bfloat16, or for a backbone --device-map auto."
            ) from error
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


def load_tokenizer(source: str, revision: str | None, given: Any = None) -> Any:
    """The tokenizer that is `given`, or else that of `source`. Either must give a sample text back whole."""

    def round_trip(tokenizer: Any) -> str:
        ids = tokenizer(_SAMPLE_TEXT, add_special_tokens=False)["input_ids"]
        return tokenizer.decode(ids, clean_up_tokenization_spaces=False).strip()

    tokenizer = given or transformers.AutoTokenizer.from_pretrained(source, revision=revision)
    if (returned := round_trip(tokenizer)) == _SAMPLE_TEXT:
        return tokenizer
    # Some R1 distillations call their byte-level tokenizer Llama's, whose class then puts in other rules.
    if not given and tokenizer.is_fast:
        as_stored = transformers.PreTrainedTokenizerFast.from_pretrained(source, revision=revision or "main")
        if round_trip(as_stored) == _SAMPLE_TEXT:
            log.info(
                "%s garbles the text of %s, so tokenizer.json is used as it is.",
                type(tokenizer).__name__,
                source,
            )
            return as_stored
    raise SSAEError(
        f"The tokenizer of {source} ({type(tokenizer).__name__}) does not keep text: {_SAMPLE_TEXT!r} comes "
        f"back as {returned!r}. Check its tokenizer.json, and `tokenizer_class` in its tokenizer_config.json."
    )


def model_class(config: Any) -> Any:
    """The Auto class that loads a model with its head. Some come only with an image encoder."""
    has_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if has_images and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def text_body(model: Any) -> Any:
    """The part of `model` that takes tokens to final states, without a head or a multimodal wrapper."""
    return getattr(model.base_model, "language_model", model.base_model)


def load_whole(source: str, what: str, kind: Any = None, **options: Any) -> Any:
    """A model of the Auto class `kind`, by default with its head. Call it while `loading`.

    transformers would fill missing weights at random, and this refuses them.
    """
    revision = options.get("revision")
    kind = kind or model_class(transformers.AutoConfig.from_pretrained(source, revision=revision))
    model, report = kind.from_pretrained(source, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise SSAEError(f"{what} is no whole causal language model: it lacks {missing[0]}.")
    return model.eval()


def cache_name(model: Any) -> str:
    """transformers has three names for it, by version and architecture."""
    known = inspect.signature(model.forward).parameters
    return next((name for name in ("cache", "cache_params") if name in known), "past_key_values")
