"""What is common to loading any transformers model: a backbone, or one that writes.

Loading runs no code from the Hub. transformers would in four ways, each of which is shut here: a model's own
Python files, the kernels that it swaps in for layers on a GPU, an implementation of attention or experts that
config.json names, and the kernels of some quantised formats. A user who sets transformers' own variable
`USE_HUB_KERNELS=1` gets the last three.
"""

import copy
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils.hub import cached_file, get_checkpoint_shard_files

from ssae.console import log
from ssae.errors import SSAEError, first_line, flag, is_out_of_memory

_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
"""In the order in which transformers looks for them."""
_SAMPLE_TEXT = "So 12 + 30 = 42, and we are done.\nWait, let me check that."
_LOCAL_IMPLEMENTATIONS = {
    "_attn_implementation": ("eager", "sdpa", "flex_attention"),
    "_experts_implementation": ("eager", "batched_mm", "grouped_mm"),
}
"""The others are kernels from the Hub, or fall back to one, as `flash_attention_2` does."""
_DEQUANTISED = ("mxfp4", "fp8", "mxfp8", "metal")
"""These formats compute with kernels from the Hub, unless their weights are widened as they are loaded."""
_NEED_KERNELS = ("eetq", "fbgemm_fp8", "nvfp4")
"""These cannot be widened."""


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
                f"{what} does not fit in memory. Give {flag('dtype', 'bfloat16')}, or for a backbone "
                f"{flag('device_map', 'auto')}."
            ) from error
        raise SSAEError(
            f"{what} cannot be loaded: {first_line(error).rstrip('.')}. "
            f"Give the Hub id or the folder of a causal language model{mend}."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if hidden:
            logging.enable_progress_bar()


def _wants_hub_kernels() -> bool:
    """transformers reads the same values, but takes no value for yes."""
    return os.environ.get("USE_HUB_KERNELS", "").lower() in ("1", "true", "y", "yes", "on")


def load_config(source: str, revision: str | None) -> Any:
    """A model's config.json, less whatever would make transformers fetch code."""
    config = transformers.AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
    if not _wants_hub_kernels():
        _do_without_hub_kernels(config, source)
    return config


def _do_without_hub_kernels(config: Any, source: str) -> None:
    for setting, local in _LOCAL_IMPLEMENTATIONS.items():
        if getattr(config, setting, None) not in (None, *local):
            setattr(config, setting, None)
    quantisation = getattr(config, "quantization_config", None) or {}
    method = quantisation.get("quant_method")
    if method in _DEQUANTISED:
        log.info(
            "%s is widened from %s. To keep it, with Hub kernels, set USE_HUB_KERNELS=1.", source, method
        )
        quantisation["dequantize"] = True
    if method in _NEED_KERNELS or (config.model_type == "rwkv" and torch.cuda.is_available()):
        raise SSAEError(
            f"{source} would fetch and run a kernel from the Hub. To allow it, set USE_HUB_KERNELS=1."
        )
    for name in config.sub_configs:
        if part := getattr(config, name, None):
            _do_without_hub_kernels(part, source)


def without_weights(config: Any) -> Any:
    """The model of `config` on the meta device, which shows its shapes and takes no memory."""
    with torch.device("meta"):
        return model_class(config).from_config(copy.deepcopy(config), trust_remote_code=False)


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

    tokenizer = given or transformers.AutoTokenizer.from_pretrained(
        source, revision=revision, trust_remote_code=False
    )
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


def load_whole(source: str, what: str, kind: Any = None, config: Any = None, **options: Any) -> Any:
    """A model of the Auto class `kind`, by default with its head. Call it while `loading`.

    transformers would fill missing weights at random, and this refuses them. A `config` must come from
    `load_config`.
    """
    config = config or load_config(source, options.get("revision"))
    model, report = (kind or model_class(config)).from_pretrained(
        source,
        config=config,
        trust_remote_code=False,
        use_kernels=_wants_hub_kernels(),
        output_loading_info=True,
        **options,
    )
    if missing := sorted(report["missing_keys"]):
        raise SSAEError(f"{what} is no whole causal language model: it lacks {missing[0]}.")
    return model.eval()


def cache_name(model: Any) -> str:
    """transformers has three names for it, by version and architecture."""
    known = inspect.signature(model.forward).parameters
    return next((name for name in ("cache", "cache_params") if name in known), "past_key_values")
