"""Where the backbone's states come from: the cache if it has them, else the backbone."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.filesize import decimal

from ssae.console import log
from ssae.device import release_memory
from ssae.files import digest
from ssae.model.base import SSAE
from ssae.model.batch import States
from ssae.model.config import Runtime
from ssae.model.layout import Window
from ssae.store.cache import VERSION, StateCache

_SPARE_BYTES = 10**9
_SHARE_OF_DISK = 0.8


class StateSource:
    def __init__(self, model: SSAE, runtime: Runtime, pooled: bool = False) -> None:
        self.model, self._pooled = model, pooled
        self.cache: StateCache | None = None
        self.keeping = False
        """Whether newly computed states are written to the cache."""
        if runtime.cache and model.reads_states:
            backbone = model.backbone
            key = digest([backbone.fingerprint, backbone.settings_digest, model.layer, backbone.precision])
            self.cache = StateCache(
                runtime.cache_root / f"states-v{VERSION}" / f"{Path(backbone.name).name}-{key}"
            )

    def has(self, window: Window) -> bool:
        return self.cache is not None and window in self.cache

    def reserve(self, windows: Iterable[Window]) -> None:
        """Say how much the cache must grow to hold `windows`, and start keeping states if it can."""
        if self.cache is None:
            return
        backbone, folder = self.model.backbone, self.cache.folder
        row_bytes = 2 * (backbone.middle_width + backbone.width) + 4
        needed = sum(
            window.rows * row_bytes + len(window.parts) * 2 * backbone.middle_width
            for window in windows
            if window not in self.cache
        )
        self.keeping = True
        if not needed:
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
            free = shutil.disk_usage(folder).free
        except OSError as error:
            return self._stop_keeping(f"{folder} cannot be written ({error.strerror})")
        if needed > min(_SHARE_OF_DISK * free, free - _SPARE_BYTES):
            return self._stop_keeping(f"it needs {decimal(needed)} and {folder} has {decimal(free)} free")
        log.info("The cache of backbone states will grow by up to %s, in %s.", decimal(needed), folder)

    def _stop_keeping(self, reason: str) -> None:
        self.keeping = False
        log.warning("The cache cannot grow: %s. States are computed on the fly; see --cache-dir.", reason)

    def read(self, windows: Sequence[Window]) -> States:
        """The states of `windows`. Those that have to be computed become one shard."""
        release_memory()
        return self._read(windows, keep=self.keeping, logprobs=True)

    def read_for_training(self, windows: Sequence[Window]) -> States | None:
        """What the model needs of `windows`. Nothing is written: a shard per batch would be too many."""
        return self._read(windows, keep=False, logprobs=False) if self.model.reads_states else None

    def _read(self, windows: Sequence[Window], keep: bool, logprobs: bool) -> States:
        found = [self.cache.get(window) if self.cache else None for window in windows]
        missing = [window for window, states in zip(windows, found, strict=True) if states is None]
        if not missing:
            return States.join([states for states in found if states])
        computed = self.model.read_states(missing, logprobs, self._pooled)
        if keep and self.cache:
            try:
                self.cache.put(missing, computed)
            except OSError as error:
                self._stop_keeping(str(error))
        if len(missing) == len(windows):
            return computed
        new = iter(computed.split(missing))
        return States.join([states or next(new) for states in found])
