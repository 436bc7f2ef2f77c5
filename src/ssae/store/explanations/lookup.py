"""Finding a model's explanation by its identity, so that a store can name its features without its model.

It is looked for beside the model, then among those of models that once came with the package, and last in
the store, which carries the one that its model had when it was written.
"""

from pathlib import Path
from typing import Any

from ssae import bundled
from ssae.records import EXPLANATION_FORMAT
from ssae.sae import folders
from ssae.store.explanations.record import FOLDER, RECORD, Explanation
from ssae.store.parts import StoreInfo, read_explanation
from ssae.store.tables import CodeStore
from ssae.upgrades import Json
from ssae.validation import checked

_QUOTES = ("examples", "typical_steps")


def _find(identity: str, model_folder: Path | None, store: CodeStore | None) -> tuple[Json, Path] | None:
    """The record, and the file that holds it."""
    places = [folders.home(model_folder) / FOLDER, model_folder / FOLDER] if model_folder else []
    for place in dict.fromkeys([*places, bundled.earlier_explanation(identity)]):
        if place and (path := place / RECORD).is_file():
            record = EXPLANATION_FORMAT.read(path)
            if record.get("model") == identity:
                return record, path
    if store is not None and store.info.model == identity:
        path = store.paths[0]
        if carried := read_explanation(path):
            return EXPLANATION_FORMAT.loads(carried, path), path
    return None


def look_up_explanation(
    identity: str, model_folder: Path | None, store: CodeStore | None
) -> Explanation | None:
    """The explanation of the model `identity`. `model_folder` may hold another model by now."""
    if (found := _find(identity, model_folder, store)) is None:
        return None
    record, path = found
    return checked(Explanation, record, str(path))


def _without_quotes(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_quotes(item) for item in value]
    if not isinstance(value, dict):
        return value
    emptied: Json = {key: [] for key in _QUOTES if isinstance(value.get(key), list)}
    return {key: _without_quotes(item) for key, item in (value | emptied).items()}


def explanation_to_carry(
    info: StoreInfo, model_folder: Path | None, source: CodeStore | None
) -> bytes | None:
    """What the new store `info` carries. Stores are passed on, so it quotes no steps of other data."""
    if (found := _find(info.model, model_folder, source)) is None:
        return None
    record, _ = found
    is_of_this_data = record["data"] == record["settings"].get("made_from", record["data"]) == info.data
    return EXPLANATION_FORMAT.dumps(record if is_of_this_data else _without_quotes(record)).encode()
