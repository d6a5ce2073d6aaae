"""The order of attempts: every cell once a round, shuffled anew, so that drift favours none."""

import random
from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

Card = TypeVar("Card", bound=Hashable)


class Deck(Generic[Card]):
    def __init__(self, wanted: Mapping[Card, float], rng: random.Random) -> None:
        self._wanted = dict(wanted)
        self._rng = rng
        self._round: list[Card] = []
        self._unfinished = {card for card, count in wanted.items() if count > 0}
        # How often a card comes in each round.
        self.weights = dict.fromkeys(wanted, 1)

    def __bool__(self) -> bool:
        return bool(self._unfinished)

    def draw(self) -> Card:
        """The next card. It is used up only by `take`."""
        while not self._round or self._round[-1] not in self._unfinished:
            if self._round:
                self._round.pop()
                continue
            self._round = [
                card
                for card, weight in self.weights.items()
                if card in self._unfinished
                for _ in range(weight)
            ]
            self._rng.shuffle(self._round)
        return self._round.pop()

    def take(self, card: Card) -> None:
        self._wanted[card] -= 1
        if self._wanted[card] <= 0:
            self._unfinished.discard(card)

    def put_back(self, card: Card, count: int) -> None:
        self._wanted[card] += count
        self._unfinished.add(card)

    def wanted(self, card: Card) -> float:
        return self._wanted[card]
