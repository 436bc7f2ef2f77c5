"""--prefer and --avoid beside plain sampling and an instruction in the prompt.

python benchmarks/choosing.py DATA_FOLDER OUT [QUESTIONS [MAX_TOKENS]]

The move was picked on the first six questions of the file, as one that the model makes often enough to go
either way. So those are left out.
"""

import sys
from pathlib import Path

import ssae
from scale import BACKBONE, sized

DATA, OUT = Path(sys.argv[1]), Path(sys.argv[2])
count, max_tokens = map(int, [*sys.argv[3:], *sized((20, 96), (2, 12))[len(sys.argv) - 3 :]])
questions = ssae.read_traces(DATA / "questions/multiarith.jsonl")[6 : 6 + count]
llm = sized("HuggingFaceTB/SmolLM2-135M-Instruct", BACKBONE)

sweep = ssae.sweep(questions, OUT, llm=llm, moves="plan", strengths=[-1, 1], max_tokens=max_tokens)
for arm in sweep:
    figures = (f"{name} {found:.3f}" for name, found in vars(arm.measures).items() if found)
    reread = sum(trace.metadata.get("reread_tokens", 0) for trace in ssae.read_traces(OUT / arm.file))
    costs = f"extra tokens {arm.extra_tokens:.0f}", f"reread tokens {reread / sweep.questions:.0f}"
    print(arm.name, *figures, *costs, sep=" | ")
print(*sweep.findings, sep="\n")
