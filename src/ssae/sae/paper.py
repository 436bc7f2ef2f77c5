"""The `paper` architecture: Eq. 1 to 3 as written, with two fine-tuned copies of the backbone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import create_selective_checkpoint_contexts

from ssae.backbone.batch import Batch
from ssae.backbone.continuations import Continuations
from ssae.backbone.head import END_LEAD, Candidates, Head, Scores
from ssae.backbone.layout import LENGTH_MULTIPLE, SEPARATOR, Window, by_length
from ssae.backbone.loading import text_body
from ssae.backbone.next_token import Predict
from ssae.backbone.reading import Backbone
from ssae.backbone.sharing import PADDING, Lineage, obstacle
from ssae.console import log
from ssae.errors import SSAEError, flag, missing_extra
from ssae.sae.blocks import Standardiser
from ssae.sae.config import PaperConfig
from ssae.sae.network import Activations, Network

_PRODUCTS = [torch.ops.aten.mm.default, torch.ops.aten.addmm.default]


def _add_lora(model: nn.Module, rank: int) -> None:
    try:
        from peft import LoraConfig, inject_adapter_in_model
    except ImportError:
        raise missing_extra("lora", "LoRA") from None
    transposed = any(type(module).__name__ == "Conv1D" for module in model.modules())  # GPT-2
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=transposed)
    inject_adapter_in_model(config, model)


class PaperNetwork(Network):
    """The encoder and the decoder are language models. A linear map takes the encoder's state to the code."""

    config: PaperConfig
    reads_states = False

    def __init__(self, config: PaperConfig, backbone: Backbone) -> None:
        features = config.expansion * backbone.width
        super().__init__(config, backbone, features, config.noise, reserved=config.expansion)
        if (config.keep_layers or 0) > backbone.layers:
            raise SSAEError(
                f"{flag('keep_layers')} is {config.keep_layers}, but {backbone.name} has {backbone.layers}."
            )
        if backbone.is_given or backbone.device_map:
            raise SSAEError(
                "The `paper` architecture loads and trains two copies of its backbone, so it takes neither "
                f"a loaded model nor {flag('device_map')}. Give a name or a folder, and use FSDP for "
                "several GPUs."
            )
        if getattr(backbone.config, "hidden_size_per_layer_input", 0):
            raise SSAEError(
                "The `paper` architecture gives its code to the decoder as embeddings, and "
                f"{backbone.config.model_type} needs a token's id in every layer. Use "
                f"{flag('architecture', 'frozen')}."
            )
        self.encoder = text_body(backbone.load_copy(torch.float32, config.keep_layers))
        self.decoder = backbone.load_copy(torch.float32, config.keep_layers)
        if config.lora_rank:
            _add_lora(self.encoder, config.lora_rank)
            _add_lora(self.decoder, config.lora_rank)
        used = {*text_body(self.decoder).parameters(), *self.decoder.get_output_embeddings().parameters()}
        for parameter in self.decoder.parameters():
            parameter.requires_grad &= parameter in used  # A wrapper's image encoder is not trained or saved.
        self._no_split_modules = self.decoder._no_split_modules  # The layers that FSDP shards one by one.

        width = backbone.width
        # A fixed affine map before W and b is still Eq. 2. Without it the few huge dimensions that all
        # states share decide which features fire, and every step starts with the same code.
        self.standard_state = Standardiser(width)
        self.projector = nn.Linear(width, self.features)
        # Features start near 0.02, which puts L1 close to the paper's targets.
        nn.init.normal_(self.projector.weight, std=0.05 / width**0.5)
        nn.init.zeros_(self.projector.bias)
        self.code_mlp = (
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
            if config.code_mlp
            else nn.Identity()
        )
        # Separators and END start as the newline, so that training starts from text the backbone knows.
        newline = self.layout.separator
        with torch.no_grad():
            embedded = self.encoder.get_input_embeddings()(torch.tensor(newline, device=self.device))
            self.encoder_separator = nn.Parameter(embedded.clone())
            self.decoder_separator = nn.Parameter(embedded.clone())
            self.end = nn.Linear(width, 1)
            nn.init.zeros_(self.end.weight)
            nn.init.constant_(self.end.bias, END_LEAD)

        reason = obstacle(backbone.config, self.layout.window)
        self.shares_context = reason is None
        if reason:
            log.warning(
                "The decoder reads each step in a pass of its own, which is slower, since %s.", reason
            )

    def enable_gradient_checkpointing(self, keep_products: bool = False) -> None:
        """With `keep_products`, only the cheap steps between matrix products are computed again."""
        options: dict[str, Any] = {"use_reentrant": False}
        if keep_products:
            options["context_fn"] = partial(create_selective_checkpoint_contexts, _PRODUCTS)
        for model in (self.encoder, self.decoder):
            # transformers renamed it within version 5.
            getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)(options)

    def read_tokens(self, ids: Tensor, **attention: Any) -> Tensor:
        embedded = self.encoder.get_input_embeddings()(ids.clamp_min(0))
        embedded = torch.where((ids == SEPARATOR)[..., None], self.encoder_separator, embedded)
        with self.mixed_precision():
            return self.encoder(inputs_embeds=embedded, **attention).last_hidden_state

    def _rows(self, batch: Batch) -> Tensor:
        """Eq. 1, at every row.

        The separator also joins the steps of the context. So [context; separator; step] is a prefix of the
        trace, and one causal pass reads every step.
        """
        return self.read_tokens(batch.ids, use_cache=False).flatten(0, 1)[batch.place]

    @torch.no_grad()
    def calibrate(self, batches: Sequence[Batch], token_counts: Tensor) -> None:
        self.standard_state.fit(torch.cat([self._rows(batch)[batch.remaining == 0] for batch in batches]))

    def activate_on(self, batch: Batch, states: Tensor) -> Activations:
        return Activations(self.projector(self.standard_state(states[batch.remaining == 0].float())))

    def activate(self, batch: Batch) -> Activations:
        return self.activate_on(batch, self._rows(batch))

    def _prompts(self, codes: Tensor) -> Tensor:
        """What follows the context in Eq. 3: the separator and the code's c segments, [parts, 1 + c, d]."""
        segments = self.code_mlp(codes.unflatten(1, (self.config.expansion, -1))).float()
        return torch.cat([self.decoder_separator.expand(len(codes), 1, -1), segments], 1)

    def _end_logit(self, hidden: Tensor) -> Tensor:
        return Head.of(self.decoder).logit(hidden, self.layout.separator) + self.end(hidden)[:, 0]

    def score(self, batch: Batch, codes: Tensor, candidates: Candidates | None = None) -> Scores:
        with self.mixed_precision():
            prompts = self._prompts(codes)
            if self.shares_context or len(batch.windows) == len(codes):
                hidden = self._read(batch.windows, prompts)
            else:
                alone = [
                    window.select(at, at + 1) for window in batch.windows for at in range(len(window.parts))
                ]
                found: dict[int, Tensor] = {}
                for chosen in by_length([len(window.ids) for window in alone], self.backbone.batch_tokens):
                    read = self._read([alone[index] for index in chosen], prompts[chosen])
                    found.update(zip(chosen, read.split([alone[i].rows for i in chosen]), strict=True))
                hidden = torch.cat([found[index] for index in range(len(alone))])
            return Head.of(self.decoder).score(hidden, self._end_logit(hidden), batch.targets, candidates)

    def _read(self, windows: Sequence[Window], prompts: Tensor) -> Tensor:
        """The decoder's final state at each row, [rows, d]: a trunk per window, and a branch per part."""
        lines = [torch.from_numpy(_trunk_and_branches(window, prompts.shape[1])) for window in windows]
        table = pad_sequence(lines, batch_first=True, padding_value=PADDING)
        table = F.pad(table, (0, 0, 0, -table.shape[1] % LENGTH_MULTIPLE), value=PADDING).to(self.device)
        ids, roles, *places = table.unbind(2)
        ids = ids.masked_fill(ids == SEPARATOR, self.layout.separator).clamp_min(0)
        embedded = self.decoder.get_input_embeddings()(ids)
        embedded = embedded.index_put(((roles > 0) & (roles & _PROMPT > 0),), prompts.flatten(0, 1))
        sharing = {}
        if any(len(window.parts) > 1 for window in windows):  # A trunk and one branch is plain causal text.
            lineage = Lineage(*places)
            sharing = lineage.attention(lineage, self.attention_dtype)
        hidden = text_body(self.decoder)(inputs_embeds=embedded, use_cache=False, **sharing).last_hidden_state
        return hidden[(roles > 0) & (roles & _PREDICTS > 0)]

    def predictor(
        self, codes: Tensor, openings: Tensor, continue_with: Callable[[Any], Continuations]
    ) -> Predict:
        contexts, head = continue_with(text_body(self.decoder)), Head.of(self.decoder)

        def predict(tokens: Tensor | None, live: Tensor) -> tuple[Tensor, Tensor]:
            fed = (
                self._prompts(codes)
                if tokens is None
                else self.decoder.get_input_embeddings()(tokens[:, None])
            )
            hidden = contexts.feed(fed, live)
            return head.logits(hidden), self._end_logit(hidden)

        return predict


_PROMPT, _PREDICTS = 1, 2


def _trunk_and_branches(window: Window, prompt: int) -> np.ndarray:
    """[tokens, 5]: id, role, and the fields of `Lineage`, for one window's sequence."""
    shares = window.parts.start - (window.parts.offset == 0)  # A step's own separator is the branch's.
    trunk = np.arange(shares[-1])
    first_follower = np.searchsorted(shares, trunk, side="right")
    pieces = [np.broadcast_arrays(window.ids[trunk], 0, trunk, first_follower, len(shares) - 1)]
    for owner, (part, share) in enumerate(zip(window.parts, shares, strict=True)):
        ids = np.concatenate([np.zeros(prompt, np.int32), window.ids[part.start : part.end]])
        at = np.arange(len(ids))
        roles = _PROMPT * (at < prompt) + _PREDICTS * (at >= prompt - 1)
        pieces.append(np.broadcast_arrays(ids, roles, share + at, owner, owner))
    return np.concatenate([np.stack(piece, 1) for piece in pieces]).astype(np.int64)
