"""`Directions`: fitted steering vectors, their control, and their use in the user's own code."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ssae import notebook
from ssae.files import digest
from ssae.llm.llm_config import Place
from ssae.llm.stored_vectors import Direction, StoredVectors

if TYPE_CHECKING:
    import pandas as pd


class Directions(StoredVectors, notebook.Tabular):
    """Steering vectors for one language model. `ssae.directions` fits them, and `load` reads them."""

    def random(self, seed: int = 0) -> "Directions":
        """A control: vectors of the same norms at the same layers, in directions drawn with `seed`."""

        def drawn(name: str, found: Direction) -> Direction:
            unit = np.random.default_rng(int(digest([seed, name]), 16)).standard_normal(self.model.width)
            unit = (unit / np.linalg.norm(unit)).astype(np.float32)
            return Direction(
                found.layer, unit * np.linalg.norm(found.up), -unit * np.linalg.norm(found.down), found.places
            )

        return replace(self, moves={name: drawn(name, found) for name, found in self.moves.items()})

    def applied(
        self,
        model: Any,
        tokenizer: Any,
        strengths: Mapping[Any, float],
        *,
        at: Place | None = None,
        check: bool = True,
    ) -> AbstractContextManager[None]:
        """A context in which `model.generate` is steered. Afterwards the model is as it was.

        Args:
            model: The transformers model that the directions were fitted in.
            tokenizer: Its tokenizer, which tells where steps end.
            strengths: A strength for each move, such as `{"verify": 1, "plan": -0.5}`.
            at: `paragraphs`, `boundaries` or `throughout`. By default, where each vector was fitted.
            check: With False, a model of the same shape but other weights is accepted: a quantised or a
                fine-tuned copy.
        """
        from ssae.llm.intervention import steered_generate

        return steered_generate(model, tokenizer, self.steering(strengths, at), check)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each side of each move: where its vector is added, its norm, and how it was fitted."""
        import pandas as pd

        rows = []
        for name, found in self.moves.items():
            for side, vector in (("up", found.up), ("down", found.down)):
                row = {"move": name, "side": side, "layer": found.layer, "place": found.places[side]}
                row |= {"norm": float(np.linalg.norm(vector)), "fitting": found.fitting.get(side, {})}
                rows.append(row)
        return pd.json_normalize(rows)
