"""Text from a language model, local or behind an OpenAI-compatible URL. Importing this imports no torch."""

from dataclasses import asdict
from pathlib import Path

from ssae.errors import SSAEError
from ssae.llm.base import LLM, Decoding, Prompt, Reply
from ssae.llm.config import LLMConfig
from ssae.model.config import Runtime
from ssae.validation import checked

__all__ = ["LLM", "Decoding", "LLMConfig", "Prompt", "Reply", "open_llm"]


def open_llm(config: LLMConfig, *, device: str = "auto", dtype: str = "auto", cache_dir: Path | None) -> LLM:
    """The model that `config` names. Nothing is loaded or sent until a reply is wanted that is not cached.

    Replies are kept in `cache_dir`/replies; with None, nowhere.
    """
    config = checked(LLMConfig, asdict(config))
    if not config.llm:
        what = "the name that the server knows it by" if config.llm_url else "a Hub id or a folder"
        raise SSAEError(f"No language model is named. Give --llm with {what}.")
    if "://" in config.llm:
        raise SSAEError("--llm holds a URL. Give the URL as --llm-url, and the model's name as --llm.")
    if config.llm_url is not None:
        from ssae.llm.remote import RemoteLLM

        return RemoteLLM(config.llm, config, cache_dir)
    from ssae.llm.local import LocalLLM

    return LocalLLM(config.llm, config, cache_dir, device, dtype)


def optional_llm(config: LLMConfig, runtime: Runtime) -> LLM | None:
    """The model that an analysis's settings name, or None if they say nothing of one."""
    if config == LLMConfig():
        return None
    return open_llm(config, device=runtime.device, dtype=runtime.dtype, cache_dir=runtime.cache_root)
