"""Which device to compute on, and in which dtype."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from ssae.errors import SSAEError, first_line, flag

T = TypeVar("T")
R = TypeVar("R")


def choose_device(name: str | torch.device = "auto", is_spread: bool = False) -> torch.device:
    """`auto` is CUDA, else MPS, else the CPU. Under a launcher, each process takes its own GPU.

    A model that `is_spread` over all devices starts at the one that `auto` takes in a single process.
    """
    if is_spread and (name != "auto" or int(os.environ.get("WORLD_SIZE", 1)) > 1):
        raise SSAEError(
            f"{flag('device_map')} uses every GPU in one process, so it goes with neither {flag('device')} "
            "nor a launcher. Choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    if name == "auto":
        on_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() == "true"
        mps = torch.backends.mps.is_available() and "LOCAL_RANK" not in os.environ
        name = "cpu" if on_cpu else "cuda" if torch.cuda.is_available() else "mps" if mps else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        device = torch.device(name)
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SSAEError(f"Device {name!r} cannot be used ({first_line(error)[:160]}).") from None
    return device


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    """`auto` is 16 bits where the hardware has them; emulated, bfloat16 can be 100 times slower."""
    if name in ("float32", "bfloat16", "float16"):
        return getattr(torch, name)
    if name == "int8":  # Only the backbone's reading of codes has a path in 8 bits.
        return torch.float32
    if name != "auto":
        raise SSAEError(f"There is no dtype {name!r}. Choose from auto, float32, bfloat16, float16 and int8.")
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "mps":
        return torch.float16
    return torch.bfloat16 if _cpu_has_bfloat16() else torch.float32


def _cpu_has_bfloat16() -> bool:
    in_hardware = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return (
        in_hardware and torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def side_by_side(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` on each item without gradients, two at a time, each on half of the CPU's threads.

    Threads that share one small matrix product spend much of their time waiting for each other.
    """
    threads = torch.get_num_threads()
    if threads % 2 or len(items) < 4:
        return [torch.no_grad()(work)(item) for item in items]

    def take_half() -> None:
        torch.get_num_threads()  # A thread's first call resets its count.
        torch.set_num_threads(threads // 2)

    pool = ThreadPoolExecutor(2, initializer=take_half)
    try:
        return list(pool.map(torch.no_grad()(work), items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def release_memory() -> None:
    """Hand freed memory back to the system.

    The kernels that torch compiles for each new shape stay scattered through the heap, so glibc would
    otherwise keep gigabytes of it over a long job.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
