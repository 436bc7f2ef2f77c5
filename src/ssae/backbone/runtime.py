"""Where the work is done. Free of torch, so that `--help` is quick."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

DeviceMap = Literal["auto", "balanced", "sequential"]
DType = Literal["auto", "float32", "bfloat16", "float16"]


@dataclass(frozen=True)
class Runtime:
    """Where the work is done. It is not saved, and may change between runs."""

    device: str = "auto"
    """cpu, cuda, cuda:1, mps, ...; auto takes CUDA, else MPS, else the CPU."""
    dtype: DType = "auto"
    """The backbone's precision; auto is 16 bits where the hardware is fast at them."""
    cache: bool = True
    """Keep the backbone's states on disk. Without it they are computed on the fly."""
    cache_dir: str | None = None
    """Where to keep them. By default $SSAE_CACHE, else ~/.cache/ssae."""
    device_map: DeviceMap | None = None
    """Spread a backbone that is too large for one GPU over all of them and the CPU, as transformers does."""

    @property
    def cache_root(self) -> Path:
        """The folder that holds everything that ssae caches."""
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "ssae"
        return Path(self.cache_dir or os.environ.get("SSAE_CACHE") or usual).expanduser()
