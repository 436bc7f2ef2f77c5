"""`ssae encode`."""

from dataclasses import asdict, dataclass

import ssae
from ssae.cli.options import ModelCommand, Out
from ssae.cli.parsing import parse
from ssae.cli.printing import show


@dataclass(frozen=True, kw_only=True)
class Encode(ModelCommand):
    """Write each step's code to a Parquet store."""

    out: Out
    """The store's folder. Run the same command again to resume."""


def main(args: list[str]) -> None:
    command = parse(Encode, "encode", args)
    store = ssae.encode(command.data, command.model, command.out, **command.settings(args))
    show(asdict(store.info) | {"store": str(command.out)}, command.json)
