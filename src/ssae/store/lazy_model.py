"""Finding the model of an analysis, and loading it only when it is used."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ssae import bundled
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import PathLike
from ssae.records import MODEL_FORMAT
from ssae.runs import CODES, MODEL, RUN
from ssae.sae import folders, move_record
from ssae.settings import Loading, Use
from ssae.store.explanations import record as explanations
from ssae.store.tables import CodeStore

if TYPE_CHECKING:
    from ssae.sae.model import SSAE
    from ssae.store.states import StateSource


class ModelGoneError(SSAEError):
    """The model that wrote a store is no longer where it was."""


def _warn_of_unused(model: SSAE, loading: Loading) -> None:
    """Name the settings that ask for something other than what the loaded `model` is."""
    runtime, backbone = loading.runtime, model.backbone
    usable = {
        "device": (runtime.device, ("auto", str(model.device), model.device.type)),
        "dtype": (runtime.dtype, ("auto", backbone.precision)),
        "device_map": (runtime.device_map, (None, backbone.device_map)),
        "backbone": (loading.backbone, (None, backbone.name)),
    }
    if unused := [f"{name}={value!r}" for name, (value, fitting) in usable.items() if value not in fitting]:
        log.warning(
            "The model is loaded already, and stays on %s in %s despite %s. Give that to "
            "SSAE.from_pretrained, or give the model's folder here.",
            model.device,
            backbone.precision,
            " and ".join(unused),
        )


def open_model(model: SSAE | PathLike, loading: Loading) -> SSAE:
    """The model itself, or the one that a folder or a name stands for."""
    from ssae.sae.model import SSAE

    if isinstance(model, SSAE):
        _warn_of_unused(model, loading)
        return model
    runtime = loading.runtime
    return SSAE.from_pretrained(
        model,
        device=runtime.device,
        dtype=runtime.dtype,
        backbone=loading.backbone,
        device_map=runtime.device_map,
    )


def _run_of(store: CodeStore) -> Path | None:
    folder = store.folder.resolve()
    return folder.parent if folder.name == CODES and (folder.parent / RUN).exists() else None


def model_of(store: CodeStore) -> PathLike | None:
    """The run that the store belongs to, or else where its model was when it was written."""
    return _run_of(store) or store.info.model_source


def saved_weights(folder: Path | None) -> str | None:
    """The checksum of the weights that are saved in a model's or a run's folder."""
    record = folders.find_record(folder, MODEL, folders.CONFIG) if folder else None
    return MODEL_FORMAT.read(record).get("weights_sha256") if record else None


def _holds_model_of(folder: Path, store: CodeStore) -> bool:
    """As far as that can be told without loading it."""
    if _run_of(store):
        return True
    if store.info.model_weights:
        return saved_weights(folder) == store.info.model_weights
    # The store does not record the weights, so the identities that the model's parts name have to tell.
    for part in (move_record, explanations):
        if record := folders.find_record(folder, part.FOLDER, part.RECORD):
            with suppress(ValueError, KeyError):
                return json.loads(record.read_bytes())["model"] == store.info.model
    return True


@dataclass
class LazyModel:
    """A model and its states, loaded when first used, and shared by all the inputs of an analysis."""

    given: SSAE | PathLike | None
    use: Use
    pooled: bool = False
    store: CodeStore | None = None
    """The store that led to the model, and that it must have written."""
    shallow: bool = False

    @cached_property
    def model(self) -> SSAE:
        if self.store is None:
            assert self.given is not None
            return open_model(self.given, self.use)
        if self.given is None:
            fate = "the store does not say where it is"
        elif self.last_place is None:
            fate = f"it is no longer at {self.given}"
        elif self.folder and (model := open_model(self.given, self.use)).identity() == self.store.info.model:
            return model
        else:
            fate = f"{self.given} holds another now"
        raise ModelGoneError(
            f"This needs the model that wrote {self.store.folder}, and {fate}. Give it with {flag('model')}."
        )

    @cached_property
    def states(self) -> StateSource:
        from ssae.store.states import StateSource

        return StateSource(self.model, self.use.runtime, self.pooled, self.shallow)

    @cached_property
    def identity(self) -> str:
        return self.model.identity() if self.store is None else self.store.info.model

    @cached_property
    def last_place(self) -> Path | None:
        """The folder in which the model was last seen. It may hold another by now."""
        if not isinstance(self.given, str | Path):
            return None if self.given is None else self.model.folder
        if self.store is None:
            return folders.resolve(self.given)
        with suppress(SSAEError):
            return folders.resolve(self.given)
        return None

    @cached_property
    def folder(self) -> Path | None:
        """The model's folder, or its run's. None if it was never saved, or has moved or been replaced."""
        place = self.last_place
        return place if place is None or self.store is None or _holds_model_of(place, self.store) else None

    @property
    def source(self) -> str | None:
        """What finds the model again from another working directory."""
        if isinstance(self.given, str) and not Path(self.given).expanduser().exists():
            return self.given
        if self.folder and self.folder in bundled.MODELS.values():
            return self.folder.name
        return str(self.folder.resolve()) if self.folder else None
