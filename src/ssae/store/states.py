"""Where the backbone's states come from: the cache if it has them, else the backbone."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.filesize import decimal

from ssae.backbone.batch import States
from ssae.backbone.layout import Window
from ssae.backbone.runtime import Runtime
from ssae.console import log
from ssae.device import release_memory
from ssae.errors import SSAEError, flag
from ssae.files import digest
from ssae.sae.model import SSAE
from ssae.store.cache import VERSION, StateCache
from ssae.store.cache_space import CacheSpace

# The cache leaves this much room for checkpoints, stores and other programs.
_SPARE_BYTES = 10**9
_SHARE_OF_DISK = 0.8


class StateSource:
    """Gives a model its states. If `pooled`, a question that several windows share is read once.

    A `shallow` one never reads past the model's layer, and keeps those states in a cache of their own.
    """

    def __init__(self, model: SSAE, runtime: Runtime, pooled: bool = False, shallow: bool = False) -> None:
        self.model, self._pooled, self.is_shallow = model, pooled, shallow
        self.cache: StateCache | None = None
        self.keeping = False
        """Whether newly computed states are written to the cache."""
        if runtime.cache_dir and not runtime.cache:
            log.warning(
                f"With {flag('cache', False)} no states are kept, so {flag('cache_dir')} serves only an "
                f"{flag('llm')}'s replies."
            )
        if runtime.cache and model.reads_states:
            backbone = model.backbone
            key = digest([backbone.fingerprint, backbone.settings_digest, model.layer, backbone.precision])
            name = f"{Path(backbone.name).name}{'-shallow' * shallow}-{key}"
            self.cache = StateCache(CacheSpace(runtime, f"states-v{VERSION}", name))

    def has(self, window: Window) -> bool:
        return self.cache is not None and window in self.cache

    def reserve(self, windows: Iterable[Window], required: bool = False) -> None:
        """Say how much the cache must grow to hold `windows`, and start keeping states.

        If the disk has no room for them, states are computed on the fly, unless the room is `required`.
        """
        if self.cache is None:
            return
        backbone, folder = self.model.backbone, self.cache.folder
        final_width = 0 if self.is_shallow else backbone.width
        row_bytes = 2 * (backbone.middle_width + final_width) + 4  # Two states in float16, and a float32.
        part_bytes = 2 * backbone.middle_width + 32  # The closing state, the key and the index.
        missing = (window for window in windows if window not in self.cache)
        needed = sum(window.rows * row_bytes + len(window.parts) * part_bytes for window in missing)
        self.keeping = True
        if not needed:
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.cache.space.make_room(needed)
            free = shutil.disk_usage(folder).free
        except OSError as error:
            return self._stop_keeping(f"{folder} cannot be written ({error.strerror})")
        if needed <= min(_SHARE_OF_DISK * free, free - _SPARE_BYTES):
            return log.info(
                "The cache of backbone states will grow by up to %s, in %s.", decimal(needed), folder
            )
        shortage = f"it needs {decimal(needed)}, and {folder} has only {decimal(free)} free"
        if required:
            raise SSAEError(
                f"The cache of backbone states does not fit: {shortage}. Give {flag('cache_dir')} on a "
                f"larger disk, fewer traces with {flag('limit')}, or {flag('cache', False)} to run the "
                "backbone again in every epoch."
            )
        self._stop_keeping(shortage)

    def _stop_keeping(self, reason: str) -> None:
        self.keeping = False
        log.warning(
            f"The cache cannot grow: %s. States are computed on the fly; see {flag('cache_dir')}.", reason
        )

    def read(self, windows: Sequence[Window], codes_only: bool = False) -> States:
        """The states of `windows`. Those that have to be computed become one shard, unless `codes_only`."""
        release_memory()
        found = self._cached(windows)
        if self.is_shallow:
            return self._completed(windows, found, logprobs=False, keep=self.keeping, codes_only=True)
        if codes_only:
            found = [states and states._replace(final=states.final[:, :0]) for states in found]
            return self._completed(windows, found, logprobs=False, codes_only=True)
        return self._completed(windows, found, logprobs=True, keep=self.keeping)

    def read_for_training(self, windows: Sequence[Window]) -> States | None:
        """What the model needs of `windows`. A shard per batch would be too many, except to mend damage."""
        if not self.model.reads_states:
            return None
        found = self._cached(windows)
        is_mending = self.keeping and self.cache is not None and self.cache.was_damaged
        return self._completed(windows, found, logprobs=is_mending, keep=is_mending)

    def _cached(self, windows: Sequence[Window]) -> list[States | None]:
        return [self.cache.get(window) if self.cache else None for window in windows]

    def _completed(
        self,
        windows: Sequence[Window],
        found: Sequence[States | None],
        logprobs: bool,
        keep: bool = False,
        codes_only: bool = False,
    ) -> States:
        """The states of all `windows`, with those computed that were not `found`."""
        missing = [window for window, states in zip(windows, found, strict=True) if states is None]
        if not missing:
            return States.join([states for states in found if states])
        computed = self.model.read_states(missing, logprobs, self._pooled, codes_only)
        if keep and self.cache:
            try:
                self.cache.put(missing, computed)
            except (OSError, SSAEError) as error:
                self._stop_keeping(str(error))
        if len(missing) == len(windows):
            return computed
        new = iter(computed.split(missing))
        return States.join([states or next(new) for states in found])
