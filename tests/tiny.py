"""Tiny random backbones and models, built on the spot."""

import functools
import random
import tempfile
from pathlib import Path

import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from ssae import SSAE, Step, Trace
from ssae.backbone.batch import Batch
from ssae.backbone.layout import Window
from ssae.runs import read_metrics
from ssae.sae.move_head import Ensemble, Widths, write_head
from ssae.traces.planted import planted_traces
from ssae.training.settings import given_settings, resolve
from ssae.training.step_features import fit_step_features

TRACES = planted_traces(40)
MOVES = ("read", "analyze", "plan", "implement", "explore", "verify", "monitor", "answer")
HOSTILE = "</script><img src=x onerror=alert(1)> {{ 7 * 7 }} &amp; \u2028 😀"
TRAINING = {
    "width": 16,
    "epochs": 2,
    "min_updates": 0,
    "batch_steps": 48,
    "device": "cpu",
    "dtype": "float32",
}
SAMPLE_TRAINING = {"epochs": 3, "min_updates": 0, "validation_share": 0, "step_tokens": 16, "cache": False}
SAMPLE_TRAINING |= {"device": "cpu", "dtype": "float32"}

_FOLDER = tempfile.TemporaryDirectory()
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2}
_ATTENTION = {
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "intermediate_size": 48,
    "max_position_embeddings": 512,
}
_SETTINGS_BY_FAMILY = {
    "gpt2": {"n_head": 4, "n_positions": 512, "resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0},
    "bloom": {"n_head": 4},
    "mamba": {"state_size": 4},
    "opt": {"num_attention_heads": 4, "ffn_dim": 48, "word_embed_proj_dim": 16, "dropout": 0.0},
    "granite": {k: v for k, v in _ATTENTION.items() if k != "head_dim"} | {"logits_scaling": 4.0},
    "gemma2": _ATTENTION | {"final_logit_softcapping": 3.0},
}


@functools.cache
def _tokenizer(bos):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=800,
        special_tokens=["<s>", "<|endoftext|>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    core.train_from_iterator([text for t in planted_traces(100) for text in (t.question, t.text)], trainer)
    if bos:
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="<|endoftext|>"
    )


# Qwen's rule for cutting text into words, under which punctuation takes the line breaks after it.
_QWEN_WORDS = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
CHAT_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content.split('</think>')[-1] }}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@functools.cache
def chat_tokenizer():
    """Like Qwen's: one token holds a full stop and two line breaks, and the template drops thinking."""
    core = Tokenizer(models.BPE())
    words = pre_tokenizers.Split(Regex(_QWEN_WORDS), "isolated")
    letters = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.pre_tokenizer, core.decoder = pre_tokenizers.Sequence([words, letters]), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [separator.join(step.text for step in t.steps) for t in TRACES for separator in ("\n", "\n\n")]
    core.train_from_iterator(texts + [trace.question for trace in TRACES], trainer)
    core.add_tokens(["<think>", "</think>"])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|im_end|>", chat_template=CHAT_TEMPLATE
    )


@functools.cache
def backbone(kind="llama", seed=0, chat=False, **changes):
    """A folder. Llama's tokenizer adds a BOS, none has a pad token, and embedding tables have spare rows."""
    tokenizer = chat_tokenizer() if chat else _tokenizer(bos=kind == "llama")
    special = {"vocab_size": len(tokenizer) + 7, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    settings = (
        _SIZES | _SETTINGS_BY_FAMILY.get(kind, _ATTENTION) | special | {"initializer_range": 0.2} | changes
    )
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **settings))
    folder = Path(tempfile.mkdtemp(prefix=f"{kind}-", dir=_FOLDER.name))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def windows(model, traces):
    return [window for trace in traces for window in model.layout.lay_out(trace)]


def batch(model, traces):
    laid_out = windows(model, traces)
    return Batch(laid_out, model.device, model.read_states(laid_out))


def model(folder=None, attention=None, device="cpu", dtype="float32", **settings):
    """A model whose every weight is random, so that every path through it counts."""
    torch.manual_seed(0)
    settings = given_settings(None, None, settings)
    if settings.get("architecture", "frozen") in ("frozen", "bag"):
        settings = {"width": 16} | settings
    made = SSAE.create(resolve({"backbone": folder or backbone(), **settings}).model, device, dtype)
    made.calibrate([batch(made, TRACES[:8])], torch.ones(len(made.backbone.head.weight)))
    fit_step_features(made, lambda: windows(made, TRACES[:8]), made.read_states)
    with torch.no_grad():
        for parameter in made.parameters():
            if parameter.requires_grad:
                parameter += 0.05 * torch.randn_like(parameter)
    for module in (made.backbone.lm, *made.children()):
        if attention and isinstance(module, transformers.PreTrainedModel):
            module.set_attn_implementation(attention)
    return made


def add_head(folder, moves=MOVES, marks=("doubt", "backtrack"), seed=0):
    """Give the model in `folder` a head for moves whose weights are random."""
    saved = SSAE.from_pretrained(folder)
    torch.manual_seed(seed)
    network = Ensemble(saved.features, len(moves) + len(marks), 1, Widths())
    network.slopes *= 10  # Or no mark would reach its threshold.
    write_head(Path(folder) / "moves", network, saved.identity(), moves, dict.fromkeys(marks, 0.6))


def batch_of_ids(model, context, step):
    laid_out = [Window.of_step(context, step)]
    return Batch(laid_out, model.device, model.read_states(laid_out))


def sums(count, seed=0, wrong_share=0.5):
    """Labelled traces that spell every calculation out. The questions do not depend on `wrong_share`."""
    rng, traces = random.Random(seed), []
    for number in range(count):
        total, *more = (rng.randint(2, 99) for _ in range(4))
        question, gold = (
            f"Ana has {total} pens. She gets {more[0]}, {more[1]} and {more[2]}.",
            total + sum(more),
        )
        slip = rng.randrange(3) + 3 * (rng.random() >= wrong_share)
        steps = []
        for at, amount in enumerate(more):
            total, before = total + amount + (at == slip), total
            steps.append(
                Step(f"She has {before} + {amount} = {total}.", label=None if at > slip else at < slip)
            )
        text = "\n".join(step.text for step in steps)
        traces.append(Trace(str(number), question, tuple(steps), text, str(total), str(gold), total == gold))
    return traces


def figures(folder):
    """The numbers of a metrics log, without the clock."""
    return [{k: v for k, v in line.items() if k not in ("seconds", "split")} for line in read_metrics(folder)]


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def directions(folder=None, scale=3.0, place="boundaries"):
    """Random directions of `verify` and `plan`, for the tiny language model in `folder`."""
    import numpy as np

    from ssae.llm.intervention import weight_signs
    from ssae.llm.steering import Target
    from ssae.steering.direction_set import Direction, Directions

    folder = folder or backbone()
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    target = Target(str(folder), None, model.config.model_type, 2, 32, weight_signs(model))
    verify, plan, rarer = scale * np.random.default_rng(0).standard_normal((3, 32), np.float32)
    places = {"up": place, "down": place}
    moves = {"verify": Direction(1, verify, -verify, places), "plan": Direction(2, plan, rarer, places)}
    return Directions(target, moves, 3, 4)
