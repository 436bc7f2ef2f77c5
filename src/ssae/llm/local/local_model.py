"""A transformers model on this machine. Its weights are loaded when the first reply has to be written."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ssae.errors import SSAEError
from ssae.files import digest
from ssae.llm.language_model import LLM, Decoding, Job, Prompt, Written
from ssae.llm.llm_config import LLMConfig
from ssae.llm.local.tokens import Codec, Encoded

if TYPE_CHECKING:
    from ssae.llm.steering import Steering

# Prompts are sorted by length within this many batches, so that they still finish roughly in order.
_BATCHES_SORTED = 32
# Reading a batch's prompts takes one pass, whose memory this bounds.
_PROMPT_TOKENS_PER_BATCH = 16384
_MODEL_FILES = (".safetensors", ".bin", ".model", ".jinja")


class _Wanted(NamedTuple):
    prompt: Prompt
    number: int
    encoded: Encoded
    started: int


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
        from ssae.backbone.loading import loading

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
        from ssae.backbone.loading import load_tokenizer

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
        from ssae.backbone.loading import load_whole
        from ssae.device import choose_device, choose_dtype
        from ssae.llm.intervention import weight_signs
        from ssae.llm.local.int8 import in_8_bits

        device = choose_device("cpu" if self._config.llm_int8 else self._device)
        dtype = "auto" if self._config.llm_int8 else choose_dtype(self._dtype, device)
        commit = None if self._folder else self.revision
        with self._loading():
            model = load_whole(self._source, repr(self.name), revision=commit, dtype=dtype).to(device)
        if not self._config.llm_int8:
            return model
        with suppress(SSAEError):  # A model that cannot be steered can still write.
            self.signs = weight_signs(model)
        return in_8_bits(model)

    @cached_property
    def _window(self) -> int:
        return getattr(self._model.config.get_text_config(), "max_position_embeddings", None) or sys.maxsize

    def room(self, prompt: Prompt) -> int:
        """How many tokens the model's window has left after `prompt`."""
        return self._window - len(Codec(self._tokenizer, self.chat).encode(prompt).ids)

    def loaded(self) -> tuple[Any, Any]:
        """The transformers model and its tokenizer."""
        return self._model, self._tokenizer

    @cached_property
    def signs(self) -> str:
        """What tells the model's weights from others, as `Target.signs` records it."""
        from ssae.llm.intervention import weight_signs

        model = self._model  # In 8 bits, loading it has left the signs, which it no longer shows.
        return vars(self).get("signs") or weight_signs(model)

    def _write(self, jobs: Sequence[Job], decoding: Decoding, steering: "Steering | None" = None) -> Written:
        from ssae.llm.intervention import Intervention, require_target
        from ssae.llm.local.writer import Request, Writer

        intervention = None
        if steering:
            require_target(steering.model, self.signs, self.name)
            intervention = Intervention(self._model, self._tokenizer, steering) if steering.parts else None
        codec = Codec(self._tokenizer, self.chat)
        window = self._window
        wanted = []
        for prompt, numbers in jobs:
            encoded = codec.encode(prompt)
            if not 0 < len(encoded.ids) < window:
                raise SSAEError(
                    f"The prompt that ends {prompt.text[-60:]!r} has {len(encoded.ids):,} tokens, and "
                    f"{self.name!r} takes from 1 to {window - 1:,}. Change it, or use another model."
                )
            asked = codec.encode(Prompt(prompt.text)) if intervention and prompt.start else encoded
            started = max(len(encoded.ids) - len(asked.ids), 0)
            wanted += [_Wanted(prompt, number, encoded, started) for number in numbers]
        writer = Writer(self._model, codec, decoding, intervention)
        for batch in _batches(wanted, self._config.llm_batch_size):
            requests = [
                Request(
                    ids, decoding.seed_of(prompt, n), min(decoding.max_tokens, window - len(ids)), started
                )
                for prompt, n, (ids, _), started in batch
            ]
            for index, reply in writer.replies(requests):
                prompt, number, encoded, _ = batch[index]
                yield prompt, number, reply._replace(text=encoded.opening + reply.text)


class _SteeredLLM(LLM):
    def __init__(self, plain: LocalLLM, steering: "Steering") -> None:
        super().__init__(plain.name, plain._config, None)
        self._plain, self._steering, self._cache = plain, steering, plain._cache

    @property
    def chat(self) -> bool:
        return self._plain.chat

    @property
    def revision(self) -> str:
        return self._plain.revision

    def _identity(self) -> Any:
        return [*self._plain._identity(), *[self._steering.record] * bool(self._steering.parts)]

    def _write(self, jobs: Sequence[Job], decoding: Decoding) -> Written:
        return self._plain._write(jobs, decoding, self._steering)


def steered(llm: LLM, steering: "Steering | None") -> LLM:
    """`llm` under `steering`. The two share their weights, and their replies are cached apart."""
    if steering is None:
        return llm
    if not isinstance(llm, LocalLLM):
        raise SSAEError("Vectors can steer only a local model. For a served one, use --prefer or --avoid.")
    return _SteeredLLM(llm, steering)
