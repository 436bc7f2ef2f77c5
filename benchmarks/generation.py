"""Writing replies of mixed lengths, against transformers' `generate` in batches of the same size.

python benchmarks/generation.py [--llm MODEL] [--replies N] [--batch-size N] [--median TOKENS]

Both sides sample with the same settings, and each reply is ended at a length that was drawn beforehand from a
log-normal distribution, so both write the same number of tokens.
"""

import argparse
import time

import numpy as np
import torch

from ssae.llm import Decoding, LLMConfig, Prompt, open_llm
from ssae.llm.local.request import Request
from ssae.llm.local.writer import Writer
from ssae.traces.planted import planted_traces

SPREAD = 0.8
"""The standard deviation of the logarithm of a length."""
TEMPERATURE, TOP_P = 0.7, 0.9


def with_ssae(llm, prompts: list[list[int]], lengths: list[int], batch_size: int) -> int:
    requests = [
        Request(prompt, seed, length)
        for seed, (prompt, length) in enumerate(zip(prompts, lengths, strict=True))
    ]
    writer = Writer(llm.loaded()[0], llm.codec, Decoding(max(lengths), TEMPERATURE, TOP_P), batch_size)
    return sum(len(request.tokens) for request, _ in writer.replies(requests))


def with_generate(llm, prompts: list[list[int]], lengths: list[int], batch_size: int) -> int:
    model = llm.loaded()[0]
    for first in range(0, len(prompts), batch_size):
        batch = prompts[first : first + batch_size]
        width = max(map(len, batch))
        ids = torch.tensor([[-1] * (width - len(prompt)) + prompt for prompt in batch], device=model.device)
        # A batch lasts as long as its longest reply.
        longest = max(lengths[first : first + batch_size])
        model.generate(
            ids.clamp(min=0),
            attention_mask=(ids >= 0).long(),
            max_new_tokens=longest,
            eos_token_id=None,
            pad_token_id=0,
            do_sample=True,
            temperature=TEMPERATURE,
            top_p=TOP_P,
            top_k=0,
        )
    return sum(lengths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--replies", type=int, default=128)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--median", type=int, default=128)
    args = parser.parse_args()

    llm = open_llm(LLMConfig(args.llm), cache_dir=None)
    llm.codec.end_tokens = lambda model: set()
    prompts = [llm.codec.encode(Prompt(trace.question)).ids for trace in planted_traces(args.replies)]
    drawn = np.random.default_rng(0).lognormal(np.log(args.median), SPREAD, args.replies)
    lengths = np.ceil(drawn).astype(int).tolist()
    on_cpu = llm.loaded()[0].device.type == "cpu"
    clock = time.process_time if on_cpu else time.perf_counter
    speeds = []
    for write in (with_generate, with_ssae):
        write(llm, prompts[:2], [2, 2], args.batch_size)
        started = clock()
        tokens = write(llm, prompts, lengths, args.batch_size)
        speeds.append(tokens / (clock() - started))
        print(f"{write.__name__}: {tokens:,} tokens, {speeds[-1]:.0f} a second")
    print(f"ssae is {speeds[1] / speeds[0]:.2f} times as fast.")


if __name__ == "__main__":
    main()
