"""The processes that `torchrun` or `accelerate launch` started. Without a launcher there is one."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ssae.errors import SSAEError
from ssae.files import exclusive

T = TypeVar("T")


class Group:
    """The processes of one job. Every one of them must make the same calls, in the same order."""

    def __init__(self, device: torch.device) -> None:
        self.size = int(os.environ.get("WORLD_SIZE", 1))
        self.rank = int(os.environ.get("RANK", 0))
        if self.size > 1:
            from accelerate import PartialState

            # Every rank needs real weights, and accelerate would untie a head from its embedding.
            os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "false"
            # Ranks wait for each other while one writes a checkpoint or ends its share of the cache.
            PartialState(cpu=device.type == "cpu", timeout=timedelta(hours=2))

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def sum(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def on_each(self, work: Callable[[], T]) -> list[T]:
        """Every rank's result. Bad input on any rank raises on all, so that none is left waiting."""
        if self.size == 1:
            return [work()]
        try:
            outcome: Any = work()
        except (SSAEError, OSError) as error:
            outcome = error
        results: list[Any] = [None] * self.size
        dist.all_gather_object(results, outcome)
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def on_main(self, work: Callable[[], T]) -> T:
        return self.on_each(work if self.is_main else lambda: None)[0]  # type: ignore[return-value]

    def broadcast(self, module: torch.nn.Module) -> None:
        """Give every rank the main rank's parameters and buffers."""
        for tensor in module.state_dict().values() if self.size > 1 else ():
            dist.broadcast(tensor, 0)

    def require_shared(self, folder: Path) -> None:
        """Call it once the main rank has made `folder`."""
        if not all(self.on_each(folder.is_dir)):
            raise SSAEError(f"Not every machine sees {folder}. Give a folder that they share.")

    @contextmanager
    def writing(self, folder: Path, share: str = "") -> Iterator[None]:
        """Hold `folder` for this group alone. See `files.exclusive`."""
        with ExitStack() as stack:
            self.on_main(lambda: stack.enter_context(exclusive(folder, share)))
            yield
