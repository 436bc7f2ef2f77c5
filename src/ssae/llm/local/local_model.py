"""A transformers model on this machine. Its weights are loaded when the first reply has to be written."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssae.backbone.chat_template import QUESTION_MARK, Chat, ThinkTags
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import digest
from ssae.llm.forcing import ANSWER_TOKENS
from ssae.llm.language_model import LLM, Decoding, Job, Prompt, Written
from ssae.llm.llm_config import LLMConfig, chat_only
from ssae.llm.local.tokens import Codec, Encoded

if TYPE_CHECKING:
    from ssae.llm.local.request import Request
    from ssae.llm.steering import Steering
    from ssae.llm.stopping import Stopper

# Prompts are sorted by length within this many batches, so that they still finish roughly in order.
_BATCHES_SORTED = 32
_ROOM_TO_ASK = 2 * ANSWER_TOKENS
_MODEL_FILES = (".safetensors", ".bin", ".model", ".jinja")


def _by_length(requests: list["Request"], span: int) -> list["Request"]:
    """Longest first within each `span`, so that little is padding and a lack of memory shows at once."""
    ordered = []
    for first in range(0, len(requests), span):
        ordered += sorted(requests[first : first + span], key=lambda request: -len(request.prompt))
    return ordered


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
            raise SSAEError(f"The language model's folder {name} does not exist. Check {flag('llm')}.")
        self._folder = folder.resolve() if folder.is_dir() else None
        self._source = str(self._folder or name)
        self._device, self._dtype = device, dtype
        self._has_warned = False

    def _loading(self) -> AbstractContextManager[None]:
        from ssae.backbone.loading import loading

        return loading(f"The language model {self.name!r}", f", or a server with {flag('llm_url')}")

    @cached_property
    def revision(self) -> str:
        if self._folder:
            return _folder_digest(self._folder)
        from huggingface_hub import hf_hub_download

        with self._loading():
            return Path(hf_hub_download(self.name, "config.json")).parent.name

    def _identity(self) -> Any:
        return [self._source, self.revision, self.config.llm_int8]

    @cached_property
    def _tokenizer(self) -> Any:
        from ssae.backbone.loading import load_tokenizer

        commit = None if self._folder else self.revision
        with self._loading():
            return load_tokenizer(self._source, commit)

    @property
    def chat(self) -> bool:
        style = self.config.llm_style
        if style == "chat" and not self._tokenizer.chat_template:
            raise SSAEError(f"{self.name!r} has no chat template. Leave out {flag('llm_style', 'chat')}.")
        is_chat = style != "plain" and bool(self._tokenizer.chat_template)
        if is_chat:
            self.config.chat.require_switches(self._tokenizer)
        elif self.config.chat != Chat():
            raise SSAEError(f"{self.name!r} has no chat template. {chat_only()}")
        return is_chat

    @cached_property
    def codec(self) -> Codec:
        return Codec(self._tokenizer, self.config.chat if self.chat else None)

    @cached_property
    def _model(self) -> Any:
        from ssae.backbone.loading import load_whole
        from ssae.device import choose_device, choose_dtype
        from ssae.llm.intervention import weight_signs
        from ssae.llm.local.int8 import in_8_bits

        device = choose_device("cpu" if self.config.llm_int8 else self._device)
        dtype = "auto" if self.config.llm_int8 else choose_dtype(self._dtype, device)
        commit = None if self._folder else self.revision
        with self._loading():
            model = load_whole(self._source, repr(self.name), revision=commit, dtype=dtype, device_map=device)
        if not self.config.llm_int8:
            return model
        with suppress(SSAEError):  # A model that cannot be steered can still write.
            self.signs = weight_signs(model)
        return in_8_bits(model)

    @cached_property
    def _window(self) -> int:
        return getattr(self._model.config.get_text_config(), "max_position_embeddings", None) or sys.maxsize

    def room(self, prompt: Prompt) -> int:
        """How many tokens the model's window has left after `prompt`."""
        return self._window - len(self.codec.encode(prompt).ids)

    def has_room(self, prompt: Prompt) -> bool:
        return self.room(prompt) > 0

    def loaded(self) -> tuple[Any, Any]:
        """The transformers model and its tokenizer."""
        return self._model, self._tokenizer

    @cached_property
    def signs(self) -> str:
        """What tells the model's weights from others, as `Target.signs` records it."""
        from ssae.llm.intervention import weight_signs

        model = self._model  # In 8 bits, loading it has left the signs, which it no longer shows.
        return vars(self).get("signs") or weight_signs(model)

    def as_text(self, text: str) -> str:
        return self.codec.as_text(text)

    @cached_property
    def after_message(self) -> str:
        prompt = self.config.chat.prompt(self._tokenizer, QUESTION_MARK) if self.chat else ""
        return prompt.partition(QUESTION_MARK)[2]

    def own_tags(self, example: str) -> ThinkTags | None:
        return self.codec.tags

    def _forced(self, jobs: Sequence[Job]) -> Written:
        from ssae.backbone.sharing import obstacle
        from ssae.llm.local.branching import forced_answers, forced_one_by_one

        model, prompts = self._model, [self._encoded(job.prompt).ids for job in jobs]
        cause = obstacle(model.config, max(map(len, prompts)) + ANSWER_TOKENS)
        if cause and not self._has_warned:
            self._has_warned = True
            log.warning("%s reads a trace again for each cut, since %s. That is slow.", self.name, cause)
        if cause:
            answers = forced_one_by_one(model, self.codec, prompts)
        else:
            answers = forced_answers(model, self.codec, prompts, self.config.llm_batch_size)
        for index, answer in answers:
            yield jobs[index].prompt, 0, answer

    def _write(
        self,
        jobs: Sequence[Job],
        decoding: Decoding,
        steering: "Steering | None" = None,
        stopper: "Stopper | None" = None,
    ) -> Written:
        from ssae.llm.intervention import Intervention, require_target
        from ssae.llm.local.request import Request
        from ssae.llm.local.writer import Writer
        from ssae.llm.stopping import Thinking

        if decoding.boxed:
            yield from self._forced(jobs)
            return
        intervention = None
        if steering:
            require_target(steering.model, self.signs, self.name)
            intervention = Intervention(self._model, self._tokenizer, steering) if steering.parts else None
        wanted: dict[Request, tuple[Prompt, int]] = {}
        for prompt, numbers in jobs:
            ids, opening = self._encoded(prompt)
            started = len(ids) - len(self.codec.encode(Prompt(prompt.text)).ids) if prompt.start else 0
            room = self._window - len(ids) - (_ROOM_TO_ASK if stopper else 0)
            for number in numbers:
                seed, thinking = decoding.seed_of(prompt, number), Thinking(prompt.text) if stopper else None
                request = Request(
                    ids, seed, min(decoding.max_tokens, room), max(started, 0), opening, thinking
                )
                wanted[request] = prompt, number
        size = self.config.llm_batch_size
        writer = Writer(self._model, self.codec, decoding, size, intervention, stopper)
        for request, reply in writer.replies(_by_length(list(wanted), size * _BATCHES_SORTED)):
            yield *wanted[request], reply

    def _encoded(self, prompt: Prompt) -> Encoded:
        encoded = self.codec.encode(prompt)
        if not 0 < len(encoded.ids) < self._window:
            raise SSAEError(
                f"The prompt that ends {prompt.text[-60:]!r} has {len(encoded.ids):,} tokens, and "
                f"{self.name!r} takes from 1 to {self._window - 1:,}. Change it, or use another model."
            )
        return encoded


class _AlteredLLM(LLM):
    def __init__(self, plain: LocalLLM, steering: "Steering | None", stopper: "Stopper | None") -> None:
        super().__init__(plain.name, plain.config, None)
        self._plain, self._steering, self._stopper, self._cache = plain, steering, stopper, plain._cache

    @property
    def chat(self) -> bool:
        return self._plain.chat

    @property
    def revision(self) -> str:
        return self._plain.revision

    def has_room(self, prompt: Prompt) -> bool:
        return self._plain.has_room(prompt)

    def _identity(self) -> Any:
        steering = self._steering if self._steering and self._steering.parts else None
        return [*self._plain._identity(), *(how.record for how in (steering, self._stopper) if how)]

    def _write(self, jobs: Sequence[Job], decoding: Decoding) -> Written:
        return self._plain._write(jobs, decoding, self._steering, self._stopper)


def steered(llm: LLM, steering: "Steering | None", stopper: "Stopper | None" = None) -> LLM:
    """`llm` under `steering` and a `stopper`. The two share their weights, but not their replies.

    A served model is stopped by `served.stopped` instead.
    """
    if isinstance(llm, LocalLLM):
        return _AlteredLLM(llm, steering, stopper) if steering or stopper else llm
    if steering:
        raise SSAEError(
            f"Vectors can steer only a local model. For a served one, use {flag('prefer')} or "
            f"{flag('avoid')}."
        )
    return llm
