"""A transformers model on this machine. Its weights are loaded when the first reply has to be written."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ssae.errors import SSAEError
from ssae.files import digest
from ssae.llm.base import LLM, Decoding, Job, Prompt, Written
from ssae.llm.config import LLMConfig
from ssae.llm.tokens import Codec, Encoded

# Prompts are sorted by length within this many batches, so that they still finish roughly in order.
_BATCHES_SORTED = 32
# Reading a batch's prompts takes one pass, whose memory this bounds.
_PROMPT_TOKENS_PER_BATCH = 16384
_MODEL_FILES = (".safetensors", ".bin", ".model", ".jinja")


class _Wanted(NamedTuple):
    prompt: Prompt
    number: int
    encoded: Encoded


def _batches(wanted: list[_Wanted], size: int) -> Iterator[list[_Wanted]]:
    span = size * _BATCHES_SORTED
    for first in range(0, len(wanted), span):
        batch: list[_Wanted] = []
        # Longest first, so that a lack of memory shows at once.
        for one in sorted(wanted[first : first + span], key=lambda one: -len(one.encoded.ids)):
            prompts = len({other.prompt for other in (*batch, one)})
            is_long = prompts > 1 and prompts * len(batch[0].encoded.ids) > _PROMPT_TOKENS_PER_BATCH
            if len(batch) == size or is_long:
                yield batch
                batch = []
            batch.append(one)
        yield batch


def _folder_digest(folder: Path) -> str:
    """Reading the weights would take too long, so their sizes and ages stand for them."""
    names = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")
    files = sorted(path for path in folder.iterdir() if path.name in names or path.suffix in _MODEL_FILES)
    return digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])


class LocalLLM(LLM):
    def __init__(self, name: str, config: LLMConfig, cache_dir: Path | None, device: str, dtype: str) -> None:
        super().__init__(name, config, cache_dir)
        folder = Path(name).expanduser()
        if not folder.is_dir() and (folder.is_absolute() or name.startswith(".")):
            raise SSAEError(f"The language model's folder {name} does not exist. Check --llm.")
        self._folder = folder.resolve() if folder.is_dir() else None
        self._source = str(self._folder or name)
        self._device, self._dtype = device, dtype

    def _loading(self) -> AbstractContextManager[None]:
        from ssae.model.loading import loading

        return loading(f"The language model {self.name!r}", ", or a server with --llm-url")

    @cached_property
    def revision(self) -> str:
        if self._folder:
            return _folder_digest(self._folder)
        from huggingface_hub import hf_hub_download

        with self._loading():
            return Path(hf_hub_download(self.name, "config.json")).parent.name

    def _identity(self) -> Any:
        return [self._source, self.revision, *["int8"] * self._config.llm_int8]

    @cached_property
    def _tokenizer(self) -> Any:
        from ssae.model.loading import load_tokenizer

        commit = None if self._folder else self.revision
        with self._loading():
            return load_tokenizer(self._source, commit)

    @property
    def chat(self) -> bool:
        style = self._config.llm_style
        if style == "chat" and not self._tokenizer.chat_template:
            raise SSAEError(f"{self.name!r} has no chat template. Leave out --llm-style chat.")
        return style != "plain" and bool(self._tokenizer.chat_template)

    @cached_property
    def _model(self) -> Any:
        from ssae.device import choose_device, choose_dtype
        from ssae.llm.int8 import in_8_bits
        from ssae.model.loading import load_whole

        device = choose_device("cpu" if self._config.llm_int8 else self._device)
        dtype = "auto" if self._config.llm_int8 else choose_dtype(self._dtype, device)
        commit = None if self._folder else self.revision
        with self._loading():
            model = load_whole(self._source, repr(self.name), revision=commit, dtype=dtype).to(device)
        return in_8_bits(model) if self._config.llm_int8 else model

    def _write(self, jobs: Sequence[Job], decoding: Decoding) -> Written:
        from ssae.llm.writer import Request, Writer

        codec = Codec(self._tokenizer, self.chat)
        window = getattr(self._model.config.get_text_config(), "max_position_embeddings", None) or sys.maxsize
        wanted = []
        for prompt, numbers in jobs:
            encoded = codec.encode(prompt)
            if not 0 < len(encoded.ids) < window:
                raise SSAEError(
                    f"The prompt that ends {prompt.text[-60:]!r} has {len(encoded.ids):,} tokens, and "
                    f"{self.name!r} takes from 1 to {window - 1:,}. Change it, or use another model."
                )
            wanted += [_Wanted(prompt, number, encoded) for number in numbers]
        writer = Writer(self._model, codec, decoding)
        for batch in _batches(wanted, self._config.llm_batch_size):
            requests = [
                Request(ids, decoding.seed_of(prompt, number), min(decoding.max_tokens, window - len(ids)))
                for prompt, number, (ids, _) in batch
            ]
            for index, reply in writer.replies(requests):
                prompt, number, encoded = batch[index]
                yield prompt, number, reply._replace(text=encoded.opening + reply.text)
