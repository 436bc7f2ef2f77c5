"""Where the work is done. Free of torch, so that `--help` is quick."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ssae.validation import NonNegative, checked

_USUAL_CACHE_GB = 20

DeviceMap = Literal["auto", "balanced", "sequential"]
DType = Literal["auto", "float32", "bfloat16", "float16", "int8"]


@dataclass(frozen=True)
class Runtime:
    """Where the work is done. It is not saved, and may change between runs."""

    device: str = "auto"
    """cpu, cuda, cuda:1, mps, ...; auto takes CUDA, else MPS, else the CPU."""
    dtype: DType = "auto"
    """The backbone's precision; auto is 16 bits where the hardware is fast at them. int8 reads codes faster
    on an x86 CPU without bfloat16, and changes them a little; all else is then done in float32."""
    cache: bool = True
    """Keep the backbone's states and the codes of files on disk. Without it they are computed on the fly."""
    cache_dir: str | None = None
    """Where to keep them. By default $SSAE_CACHE, else ~/.cache/ssae."""
    cache_gb: NonNegative | None = None
    """The cache's size limit. Beyond it, the least recently used is dropped, unless a running command needs
    it. By default $SSAE_CACHE_GB, else 20."""
    device_map: DeviceMap | None = None
    """Spread a backbone that is too large for one GPU over all of them and the CPU, as transformers does."""

    @property
    def cache_root(self) -> Path:
        """The folder that holds everything that ssae caches."""
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "ssae"
        return Path(self.cache_dir or os.environ.get("SSAE_CACHE") or usual).expanduser()

    @property
    def cache_bytes(self) -> float:
        """The cache's size limit."""
        if self.cache_gb is not None:
            return self.cache_gb * 1e9
        gigabytes = os.environ.get("SSAE_CACHE_GB") or _USUAL_CACHE_GB
        return checked(Runtime, {"cache_gb": gigabytes}, "SSAE_CACHE_GB").cache_bytes
