"""Adding vectors to a language model's residual stream, at the tokens of a reply that a steering names."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.utils.hooks import RemovableHandle

from ssae.backbone.fingerprint import tensor_digest
from ssae.backbone.loading import text_body
from ssae.errors import SSAEError
from ssae.files import digest
from ssae.llm.llm_config import Place
from ssae.llm.steering import Steering, Target

_ENDS_STEP = r"\n|[.?!\u3002\uff1f\uff01][\"')*$]*\s*\Z"
_KINDS = tuple(map(re.compile, (_ENDS_STEP, r"\n[ \r]*\n", r"\A[ \r]*\n", r"\n[ \r]*\Z")))


def layers_of(model: Any) -> nn.ModuleList:
    """The model's stack of layers."""
    count = model.config.get_text_config().num_hidden_layers
    for module in text_body(model).modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise SSAEError(f"A {model.config.model_type} model has no stack of layers that ssae can steer.")


def weight_signs(model: Any) -> str:
    """Training flips the signs of some small weights, and rounding to 16 bits flips none."""
    layers = layers_of(model)
    weights = sorted(layers[len(layers) // 2].named_parameters())
    return digest([tensor_digest(weight.signbit()) for _, weight in weights if not weight.is_meta])


def require_target(target: Target, signs: str, name: str) -> None:
    if signs != target.signs:
        raise SSAEError(
            f"The directions were fitted in {target.name}, and {name} has other weights. "
            "Use that model, or run `ssae directions` for this one."
        )


@functools.lru_cache(maxsize=2)
def _token_kinds(tokenizer: Any) -> Tensor:
    """Which of `_KINDS` each token is, [tokens + 1, kinds]. The last row stands for all ids past the last."""
    tokens = [[token] for token in range(len(tokenizer))]
    texts = tokenizer.batch_decode(tokens, clean_up_tokenization_spaces=False)
    return torch.tensor([[bool(kind.search(text)) for kind in _KINDS] for text in (*texts, "")])


class Gate:
    """Says which tokens are steered. It keeps no state, so rows may come and go or change places.

    `throughout` steers the reply, and the prompt's last token, which predicts its first. `boundaries` steers
    `span` tokens from there and from each token that ends a line or a sentence. `paragraphs` cuts the reply
    into stretches of `period` tokens, and in each steers `span` tokens from the first empty line past its
    first quarter. So there is work to look back on, and the model is left alone for a while afterwards.
    """

    def __init__(self, tokenizer: Any, place: Place, span: int, period: int) -> None:
        self._kinds = _token_kinds(tokenizer)
        self.place, self.span, self._period = place, span, period

    def __call__(self, ids: Tensor, written: Tensor, last: int) -> Tensor:
        """Which of the `last` tokens of `ids` [rows, tokens] are steered, as [rows, last].

        `written` [rows] counts the tokens at the end of each row that are the reply. Padding is on the left.
        """
        ids = ids[:, -(last + self.span + self._period) :]
        number = written[:, None] + torch.arange(1 - ids.shape[1], 1, device=ids.device)  # In the reply.
        if self.place == "throughout":
            return number[:, -last:] >= 0
        self._kinds = self._kinds.to(ids.device)
        kinds = self._kinds[ids.clamp(max=len(self._kinds) - 1)] & (number > 0)[..., None]
        ends_step, has_empty_line, starts_with_break, ends_with_break = kinds.unbind(2)
        if self.place == "boundaries":
            opens = ends_step | (number == 0)
        else:
            opens = has_empty_line | starts_with_break & pad(ends_with_break, (1, -1))
            opens = self._spaced(opens, number) if self._period else opens
        return pad(opens, (self.span - 1, 0)).unfold(1, self.span, 1).any(2)[:, -last:]

    def _spaced(self, opens: Tensor, number: Tensor) -> Tensor:
        """The first of `opens` in each stretch, past the stretch's first quarter."""
        opens = opens & (number % self._period >= self._period // 4)
        so_far = pad(opens.cumsum(1), (1, 0))
        start = (torch.arange(opens.shape[1], device=opens.device) - number % self._period).clamp(min=0)
        return opens & (so_far[:, 1:] - so_far.gather(1, start) == 1)


def adding(model: Any, layer: int, vector: Tensor, steered: Callable[[], Tensor | None]) -> RemovableHandle:
    """A context that adds `vector` to the layer's output wherever `steered()` [rows, tokens] is true."""

    def add(module: nn.Module, inputs: Any, output: Any) -> Any:
        if (chosen := steered()) is None:
            return None
        states = output[0] if isinstance(output, tuple) else output
        states = states + chosen.to(states)[..., None] * vector.to(states)
        return (states, *output[1:]) if isinstance(output, tuple) else states

    # First among the hooks, so that those which record the layer's output see it steered.
    return layers_of(model)[layer - 1].register_forward_hook(add, prepend=True)


class Intervention:
    """A steering in a loaded model. While it is `active`, a pass is steered if `aim` came before it."""

    def __init__(self, model: Any, tokenizer: Any, steering: Steering) -> None:
        self._model = model
        self._gates = [Gate(tokenizer, place, steering.span, steering.period) for place in steering.places]
        self._parts = {key: torch.tensor(part, device=model.device) for key, part in steering.parts.items()}
        self._steered: dict[Place, Tensor] = {}

    def aim(self, ids: Tensor, written: Tensor, last: int) -> None:
        """The next pass reads the `last` tokens of `ids`. The arguments are those of `Gate`."""
        self._steered = {gate.place: gate(ids, written, last) for gate in self._gates}

    def rest(self) -> None:
        self._steered = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        def steered(place: Place) -> Tensor | None:
            return self._steered.get(place)

        with ExitStack() as hooks:
            for (layer, place), vector in self._parts.items():
                hooks.enter_context(adding(self._model, layer, vector, functools.partial(steered, place)))
            yield


@contextmanager
def _replacing(model: Any, name: str, method: Any) -> Iterator[None]:
    """Give this one object another method for a while. `generate` inspects signatures, so that is kept."""
    own = vars(model).get(name)
    setattr(model, name, functools.wraps(getattr(model, name))(method))
    try:
        yield
    finally:
        delattr(model, name) if own is None else setattr(model, name, own)


@contextmanager
def steered_generate(model: Any, tokenizer: Any, steering: Steering, check: bool) -> Iterator[None]:
    """Steer what `model.generate` writes. Other passes through the model stay as they are."""
    target = steering.model
    if check:
        require_target(target, weight_signs(model), "this model")
    elif (len(layers_of(model)), model.config.get_text_config().hidden_size) != (target.layers, target.width):
        raise SSAEError(f"The directions were fitted in {target.name}, and this model has another shape.")
    intervention = Intervention(model, tokenizer, steering)
    generate, prepare = model.generate, model.prepare_inputs_for_generation
    prompt_length: int | None = None

    def generating(*args: Any, **options: Any) -> Any:
        nonlocal prompt_length
        prompt_length = None
        try:
            return generate(*args, **options)
        finally:
            intervention.rest()

    def preparing(input_ids: Tensor, *args: Any, **options: Any) -> Any:
        """This alone sees whole sequences, in the order that a beam search has given them."""
        nonlocal prompt_length
        inputs = prepare(input_ids, *args, **options)
        if inputs.get("input_ids") is None:
            raise SSAEError("Steering finds steps by their tokens. Give `generate` ids, not embeddings.")
        prompt_length = prompt_length or input_ids.shape[1]
        written = input_ids.new_full(input_ids.shape[:1], input_ids.shape[1] - prompt_length)
        intervention.aim(input_ids, written, inputs["input_ids"].shape[1])
        return inputs

    with (
        intervention.active(),
        _replacing(model, "generate", generating),
        _replacing(model, "prepare_inputs_for_generation", preparing),
    ):
        yield
