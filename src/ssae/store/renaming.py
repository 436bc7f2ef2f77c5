"""A store's moves, named again from its codes by a head that was fitted since. No backbone is loaded."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from ssae.console import Advance, progress
from ssae.sae.move_head import MoveHead
from ssae.store.marks import CODE_COLUMNS, HEAD_COLUMNS
from ssae.store.move_columns import move_columns_of_rows
from ssae.store.parts import read_info, reading, write_part
from ssae.store.schema import with_columns
from ssae.store.tables import CodeStore, row_group

_READ = ("text", "kind", "novelty", *CODE_COLUMNS)


def _renamed_rows(path: Path, head: MoveHead, features: int, advance: Advance) -> Iterator[pa.Table]:
    with reading(path) as file:
        kept = [name for name in file.schema_arrow.names if name not in HEAD_COLUMNS]
        for group in range(file.num_row_groups):
            columns = move_columns_of_rows(head, row_group(file, group, _READ), features)
            yield with_columns(file.read_row_group(group, kept), columns)
            advance(len(columns["move"]))


def write_renamed(store: CodeStore, head: MoveHead, folder: Path) -> CodeStore:
    """Copy `store` into `folder`, with the moves and marks of a `head` that reads the code."""
    with progress("Naming the moves", len(store)) as advance:
        for path in store.paths:
            info = replace(read_info(path, verify=False), head=head.record.identity)
            write_part(folder / path.name, info, _renamed_rows(path, head, info.features, advance))
    return CodeStore(folder, str(store.info.shard) if store.info.shard.of > 1 else None)
