"""Models that think in paragraphs and fill a box when asked: a tiny local one, and a scripted served one."""

import math

import torch

import tiny
from mock_server import started
from ssae.llm import LLMConfig, open_llm
from ssae.llm.forcing import LEAD
from ssae.llm.local.local_model import LocalLLM

_BANNED = -1e4


def _grammar(tokenizer, rows, closing):
    """[token, next token]: what is added to the logits. The random weights still pick words and digits."""

    def ids(*texts):
        return [tokenizer.encode(text)[-1] for text in texts]

    table = torch.full((rows, rows), _BANNED)
    table[:, ids(" the", " to", " is", " has", " of")] = 0
    table[:, ids("a.\n\n")] = -0.5
    table[:, ids("</think>")] = closing
    rules = {"\n": ["<think>"], LEAD: ["{"], "{": ["3", "7"], "3": ["}"], "7": ["}"]}
    for before, after in rules.items():
        table[ids(before)] = _BANNED
        table[ids(before), ids(*after)] = 0
    return table


def give_grammar(monkeypatch, closing=_BANNED):
    """Every local model that is loaded from now on thinks. `closing` is its wish to stop."""
    load = LocalLLM._model.func

    def loaded(llm):
        if "grammatical" not in vars(llm):
            model = llm.grammatical = load(llm)
            table = _grammar(tiny.chat_tokenizer(), model.config.vocab_size, closing)

            def add(module, args, keywords, output):
                kept, ids = keywords.get("logits_to_keep"), keywords["input_ids"]
                last = ids[:, kept] if torch.is_tensor(kept) else ids[:, -output.logits.shape[1] :]
                output.logits += table[last]

            model.register_forward_hook(add, with_kwargs=True)
        return llm.grammatical

    monkeypatch.setattr(LocalLLM, "_model", property(loaded))


def local(kind="llama", **settings):
    config = LLMConfig(tiny.backbone(kind, chat=True), **settings)
    return open_llm(config, device="cpu", dtype="float32", cache_dir=None)


def answers_when_asked(server, kind, answer_after, whole=""):
    """The server writes `whole`. Asked for its answer, it gives `answer_after(thinking)`, at odds of 0.95."""
    server.continues(kind, whole)
    writes = server.answer

    def answer(body):
        if not body["prompt"].endswith(LEAD):
            return writes(body)
        pieces, logprobs = ["{", answer_after(started(body)), "}."], [0, math.log(0.95), -1]
        tokens = [{"token": piece, "logprob": value} for piece, value in zip(pieces, logprobs, strict=True)]
        text = "".join(pieces)
        if kind == "Ollama":
            return {"response": text, "done_reason": "stop", "logprobs": body["logprobs"] and tokens}
        if kind == "llama-server":
            return {
                "content": text,
                "stop_type": "eos",
                "completion_probabilities": body["n_probs"] and tokens,
            }
        told = body["logprobs"] and {"tokens": pieces, "token_logprobs": logprobs}
        return {"choices": [{"text": text, "finish_reason": "stop", "logprobs": told}]}

    server.answer = answer
