"""Text from a language model, local or behind an OpenAI-compatible URL. Importing this imports no torch."""

from dataclasses import asdict
from pathlib import Path

from ssae.backbone.chat_template import Chat
from ssae.backbone.runtime import Runtime
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.llm.language_model import LLM, Decoding, Prompt, Reply
from ssae.llm.llm_config import LLMConfig, chat_only
from ssae.validation import checked

__all__ = ["LLM", "Decoding", "LLMConfig", "Prompt", "Reply", "open_llm", "require_named"]

_ONLY_SERVED = ("llm_key_variable", "llm_concurrency", "llm_timeout", "llm_retries")


def _require_fitting(config: LLMConfig) -> None:
    """A setting for the other kind of model is refused if it would change replies, and else pointed out."""
    is_served = config.llm_url is not None
    if config.llm_style == "plain" and config.chat != Chat():
        raise SSAEError(chat_only())
    if is_served and config.llm_int8:
        raise SSAEError(f"{flag('llm_int8')} applies to a local model. Leave it out with {flag('llm_url')}.")
    for name in ("llm_batch_size",) if is_served else _ONLY_SERVED:
        if getattr(config, name) != getattr(LLMConfig, name):
            log.warning(
                f"%s has no effect %s {flag('llm_url')}.", flag(name), "with" if is_served else "without"
            )


def require_named(config: LLMConfig) -> None:
    if not config.llm:
        what = "the name that the server knows it by" if config.llm_url else "a Hub id or a folder"
        raise SSAEError(f"No language model is named. Give {flag('llm')} with {what}.")
    if "://" in config.llm:
        raise SSAEError(
            f"{flag('llm')} holds a URL. Give the URL as {flag('llm_url')}, and the model's name as "
            f"{flag('llm')}."
        )


def open_llm(config: LLMConfig, *, device: str = "auto", dtype: str = "auto", cache_dir: Path | None) -> LLM:
    """The model that `config` names. Nothing is loaded or sent until a reply is wanted.

    Args:
        config: The model, and its URL if it is served.
        device: Where a local model runs: cpu, cuda, cuda:1, mps or auto.
        dtype: A local model's precision.
        cache_dir: Replies are kept in its folder `replies`. With None, they are kept nowhere. A
            served model's are kept only until `LLM.end_job`.
    """
    config = checked(LLMConfig, asdict(config))
    require_named(config)
    assert config.llm is not None
    _require_fitting(config)
    if config.llm_url is not None:
        from ssae.llm.served.served_model import ServedLLM

        return ServedLLM(config.llm, config, cache_dir)
    from ssae.llm.local.local_model import LocalLLM

    return LocalLLM(config.llm, config, cache_dir, device, dtype)


def optional_llm(config: LLMConfig, runtime: Runtime) -> LLM | None:
    """The model that an analysis's settings name, if any. The analysis calls its `end_job` when done."""
    if config == LLMConfig():
        return None
    return open_llm(config, device=runtime.device, dtype=runtime.dtype, cache_dir=runtime.cache_root)
