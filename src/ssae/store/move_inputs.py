"""The inputs of an analysis of moves. A store that has them is used without its model."""

from typing import TYPE_CHECKING

from ssae import bundled
from ssae.console import log
from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.settings import Use
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.store.marks import Marks

if TYPE_CHECKING:
    from ssae.sae.model import SSAE


def open_moves(
    data: Data, model: "SSAE | PathLike | None", use: Use, answers: bool = True, marks: Marks | None = None
) -> Inputs:
    """As `Inputs.open`, but the store of the result has moves, and they are those of the model's head.

    Without a `model`, files are read with `think-small`, and so is a store whose own model has no head.
    Unless `marks` is None, the steps also carry those taught marks, and the marks of the data's run.
    """
    inputs = Inputs.open(data, model, use, default=bundled.THINKING_MODEL, answers=answers)
    has_moves = inputs.store.info.head if inputs.is_stored else inputs.head
    if not has_moves and inputs.is_stored and model is None:
        log.info("%s has no moves, so its traces are read with think-small.", inputs.store.folder)
        return open_moves(inputs.store, bundled.THINKING_MODEL, use, marks=marks)
    if not has_moves:
        raise SSAEError("The model has no head for moves. Use think-small, or fit one with `ssae fit-moves`.")
    return inputs if marks is None else inputs.marked(marks)
