"""Adding vectors to a language model's residual stream, at the tokens of a reply that a steering names."""

import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ssae.errors import SSAEError
from ssae.files import digest
from ssae.llm.config import Place
from ssae.llm.directions import Steering, Target
from ssae.model.fingerprint import tensor_digest
from ssae.model.loading import text_body

_ENDS_STEP = re.compile(r"\n|[.?!。？！][\"')*$]*\s*\Z")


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
def _step_ends(tokenizer: Any) -> Tensor:
    """Whether each token ends a line or a sentence. One more entry stands for all tokens past the last."""
    texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    return torch.tensor([bool(_ENDS_STEP.search(text)) for text in (*texts, "")])


class Gate:
    """Says which tokens are steered. The prompt is not, except its last token, which opens the first step."""

    def __init__(self, tokenizer: Any, place: Place, span: int) -> None:
        self.ends_step = _step_ends(tokenizer)
        self._place, self._span = place, span

    def __call__(self, ids: Tensor, written: Tensor, last: int) -> Tensor:
        """Which of the `last` tokens of `ids` [rows, tokens] are steered, as [rows, last].

        `written` [rows] counts the tokens at the end of each row that are the reply. Padding is on the left.
        """
        ids = ids[:, -(last + self._span) :]
        self.ends_step = self.ends_step.to(ids.device)
        number = written[:, None] + torch.arange(1 - ids.shape[1], 1, device=ids.device)  # In the reply.
        if self._place == "throughout":
            return number[:, -last:] >= 0
        is_boundary = (number == 0) | (number > 0) & self.ends_step[ids.clamp(max=len(self.ends_step) - 1)]
        recent = nn.functional.pad(is_boundary, (self._span - 1, 0)).unfold(1, self._span, 1)
        return recent.any(2)[:, -last:]


@contextmanager
def adding(model: Any, vectors: Mapping[int, Tensor], steered: Any) -> Iterator[None]:
    """Add each layer's vector to its output, times `steered()` [rows, tokens]. None adds nothing."""

    def add(vector: Tensor, module: nn.Module, inputs: Any, output: Any) -> Any:
        if (weights := steered()) is None:
            return None
        states = output[0] if isinstance(output, tuple) else output
        states = states + weights.to(states)[..., None] * vector.to(states)
        return (states, *output[1:]) if isinstance(output, tuple) else states

    with ExitStack() as hooks:
        for layer, vector in vectors.items():
            hook = functools.partial(add, vector)
            # First among the hooks, so that those which record the layer's output see it steered.
            hooks.enter_context(layers_of(model)[layer - 1].register_forward_hook(hook, prepend=True))
        yield


class Intervention:
    """A steering in a loaded model. While it is `active`, a pass is steered if `aim` came before it."""

    def __init__(self, model: Any, tokenizer: Any, steering: Steering) -> None:
        self._model, self._gate = model, Gate(tokenizer, steering.place, steering.span)
        self._vectors = {layer: torch.tensor(v, device=model.device) for layer, v in steering.vectors.items()}
        self._steered: Tensor | None = None

    def aim(self, ids: Tensor, written: Tensor, last: int) -> None:
        """The next pass reads the `last` tokens of `ids`. The arguments are those of `Gate`."""
        self._steered = self._gate(ids, written, last)

    def rest(self) -> None:
        self._steered = None

    def active(self) -> Any:
        return adding(self._model, self._vectors, lambda: self._steered)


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
