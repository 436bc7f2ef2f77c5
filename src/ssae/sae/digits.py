"""Content features that keep the digits of a step's numbers in order.

A word's feature is its largest activation over the step, which says that a 4 and an 8 occur but not whether
the number is 48 or 84. So each digit also has a feature for its slot: which number of the step it is in, and
which digit of that number it is. A number here is a run of digits, so 3.5 counts as two.
"""

import re
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.backbone.batch import Batch

PLACES = 4
"""Digits of each number that have slots. Later ones are left to the features of words."""
FEATURES_PER_NUMBER = PLACES * 10

_NUMBER_TOKEN = re.compile(r"([Ġ▁ ]?)([0-9]+)")  # Ġ and ▁ are how vocabularies spell a space.
_ORDINALS = {1: "1st", 2: "2nd", 3: "3rd"}


class _Cursor(NamedTuple):
    """Where each token [steps, tokens] leaves the step's numbers."""

    begun: Tensor
    """How many numbers have begun."""
    written: Tensor
    """How many digits the number that the token is in has so far; 0 outside numbers."""


class Digits(nn.Module):
    """Routes digits to slots and back. How strong a slot's feature is, the encoder decides."""

    spelling: Tensor
    has_space: Tensor

    def __init__(self, numbers: int, tokenizer: Any, vocabulary: int) -> None:
        super().__init__()
        self.numbers, self.features = numbers, numbers * FEATURES_PER_NUMBER
        matches = {number: _NUMBER_TOKEN.fullmatch(text) for text, number in tokenizer.get_vocab().items()}
        found = {number: match for number, match in matches.items() if match and number < vocabulary}
        self.digits_per_token = min(max((len(match[2]) for match in found.values()), default=1), PLACES)
        # The spare last row is where SEPARATOR points.
        spelling = torch.full((vocabulary + 1, self.digits_per_token), -1)
        has_space = torch.zeros(vocabulary + 1, dtype=torch.bool)
        for number, match in found.items():
            digits = [int(digit) for digit in match[2][:PLACES]]
            spelling[number, : len(digits)], has_space[number] = torch.tensor(digits), bool(match[1])
        self.register_buffer("spelling", spelling, persistent=False)  # [tokens, digits], padded with -1
        self.register_buffer("has_space", has_space, persistent=False)

    def _cursor(self, tokens: Tensor) -> _Cursor:
        """`tokens` are [steps, tokens]. The first of each step is its context, and counts for nothing."""
        lengths = F.pad((self.spelling[tokens[:, 1:]] >= 0).sum(2), (1, 0))
        is_number = lengths > 0
        begins = is_number & (self.has_space[tokens] | ~is_number.roll(1, 1))
        total = lengths.cumsum(1)
        before_number = ((total - lengths) * begins).cummax(1).values
        return _Cursor(begins.cumsum(1), (total - before_number) * is_number)

    def _slots(self, number: Tensor, first_place: Tensor) -> Tensor:
        """[..., digits_per_token]: successive slots of a number, or the spare slot where it has none."""
        number = number[..., None]
        place = first_place[..., None] + torch.arange(self.digits_per_token, device=number.device)
        exists = (number >= 0) & (number < self.numbers) & (place >= 0) & (place < PLACES)
        return torch.where(exists, number * PLACES + place, self.numbers * PLACES)

    def encode(self, batch: Batch, heights: Tensor) -> tuple[Tensor, Tensor]:
        """Activations and triggers [parts, features], from each row's `heights` [rows]."""
        tokens = batch.by_part(batch.tokens)
        cursor, digits = self._cursor(tokens), self.spelling[tokens]
        slots = self._slots(cursor.begun - 1, cursor.written - (digits >= 0).sum(2))
        is_kept = (digits >= 0) & batch.in_step[..., None] & (slots < self.numbers * PLACES)
        part, position, _ = is_kept.nonzero(as_tuple=True)
        cells = part, (10 * slots + digits)[is_kept]
        values = heights.new_zeros(len(tokens), self.features)
        triggers = torch.zeros_like(values, dtype=torch.long).index_put(cells, position - 1)
        return values.index_put(cells, heights[batch.grid[part, position]]), triggers

    def due(self, tokens: Tensor, values: Tensor) -> Tensor:
        """What the code says of the digits that may follow each of `tokens` [steps, tokens].

        `values` are these features' share of the codes, [steps, features]. The result is
        [steps, tokens, 2, digits_per_token, 10]: for going on with the number, and for beginning the next.
        """
        begun, written = self._cursor(tokens)
        going_on = self._slots(torch.where(written > 0, begun - 1, -1), written)
        slots = torch.stack([going_on, self._slots(begun, torch.zeros_like(begun))], 2)
        by_slot = F.pad(values.unflatten(1, (-1, 10)), (0, 0, 0, 1))
        return by_slot.gather(1, slots.flatten(1)[..., None].expand(-1, -1, 10)).view(*slots.shape, 10)

    def tokens_by_digit(self) -> Tensor:
        """[10, vocabulary]: the tokens that begin with each digit, as weights that sum to 1."""
        begins = self.spelling[:-1, 0] == torch.arange(10, device=self.spelling.device)[:, None]
        return F.normalize(begins.float(), p=1)

    def labels(self) -> list[str]:
        """What each feature stands for."""
        ordinals = [_ORDINALS.get(n, f"{n}th") for n in range(1, max(self.numbers, PLACES) + 1)]
        return [
            f"{number} number’s {place} digit is {digit}"
            for number in ordinals[: self.numbers]
            for place in ordinals[:PLACES]
            for digit in range(10)
        ]
