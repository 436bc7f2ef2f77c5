"""How many steps think-small calls unfamiliar: in other scripts, in tool output, and in a new domain.

python benchmarks/unfamiliar.py DATA_FOLDER [TRACES]

labels/other_scripts.jsonl is model-written. Tool output is given as if it were the model's own steps, a line
at a time. The new domain is thinking/hints.jsonl.xz, everyday dilemmas, of which think-small has seen none.
"""

import json
import lzma
import sys
from pathlib import Path

import ssae

DATA, COUNT = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 20
LINES, CHARACTERS = 12, 240


def tool_output() -> list[ssae.Trace]:
    with lzma.open(DATA / "agents/tau_airline.json.xz") as file:
        dialogues = [run["traj"] for run in json.load(file)[125::10]]
    outputs = [[turn["content"] for turn in turns if turn["role"] == "tool"] for turns in dialogues]
    run = json.loads((DATA / "agents/swe_agent.traj").read_bytes())
    outputs += [turn["observation"].splitlines() for turn in run["trajectory"][1::2]]
    lines = [[line[:CHARACTERS] for line in output if line.strip()][:LINES] for output in outputs]
    return [ssae.make_trace("Carry out the user's request.", steps) for steps in lines if steps]


sets = {
    "other scripts": ssae.read_traces(Path(__file__).with_name("labels") / "other_scripts.jsonl"),
    "tool output": tool_output(),
    "English, a new domain": ssae.read_traces(DATA / "thinking/hints.jsonl.xz")[7 :: 2000 // COUNT],
}
model = ssae.SSAE.from_pretrained("think-small")
for name, traces in sets.items():
    moves = [move for trace in ssae.annotate(traces, model) for move in trace.moves]
    print(
        f"{name}: {moves.count(None)} of {len(moves)} steps, {moves.count(None) / len(moves):.1%}", flush=True
    )
