"""`encode`: data to a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ssae import keywords
from ssae.files import PathLike, require_free
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.store.parts import PARTS, Shard
from ssae.store.tables import CodeStore
from ssae.validation import typed

if TYPE_CHECKING:
    from ssae.sae.model import SSAE


@takes(Use)
def encode(
    data: Data,
    model: "SSAE | PathLike | None",
    out: PathLike,
    *,
    codes_only: bool = False,
    shard: str | None = None,
    **settings: "Unpack[keywords.UseKeywords]",
) -> CodeStore:
    """Write each step's code to a store, and return it.

    A store that was begun is finished, and one whose data has grown gets the new traces.

    Args:
        data: Files, a Hub data set or traces; or a store or a run, whose traces are used.
        model: A model, or its folder or name. None stands for the model of the store that `data` is.
        out: The store's folder.
        codes_only: Leave out the log-probabilities, and skip the backbone's layers that only they need.
        shard: "I/N" writes and returns only share I, counted from 0, of N shares of the questions.
        settings: The other flags of `ssae encode`, with underscores.
    """
    (use,) = typed(settings, Use)
    folder, share = Path(out), Shard.parse(shard) if shard is not None else Shard()
    require_free(folder, PARTS, "a store of codes")
    return Inputs.open(data, model, use).write_store(folder, share, logprobs=not codes_only)
