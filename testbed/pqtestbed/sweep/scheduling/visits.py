"""Draws a stratum's users, the same ones in the same order for every option."""

import heapq
import itertools
import json
import random
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pqtestbed.model import Cell, Link
from pqtestbed.model.cell import COLUMNS
from pqtestbed.model.users import GROUP_COLUMN, SIZE_FIELD, Members, field_value

_BITS = 32


class Visit(NamedTuple):
    """One user's attempt. With the same `seed`, each option's first packets meet the same losses."""

    user: int
    link: Link
    page_bytes: int | None
    group: str | None
    seed: str

    def columns(self, cell: Cell) -> dict[str, Any]:
        """Of its row."""
        link, values = self.link, dict[str, Any]()
        for name in cell.drawn:
            key, path = COLUMNS[name]
            if path[:1] == ("link",):
                values[name] = key.column_value(getattr(link, path[1]))
        usual = {
            "rtt_ms": COLUMNS["rtt_ms"].key.column_value(link.rtt_ns),
            "loss_pct": link.mean_loss_pct,
        }
        values |= usual | ({SIZE_FIELD: self.page_bytes} if SIZE_FIELD in cell.drawn else {})
        values |= {} if self.group is None else {GROUP_COLUMN: self.group}
        return usual | {"user": self.user, "user_values": json.dumps(values)}


class Visits:
    """`prepare` gets a lane, by its address, and the server ready for a visit."""

    def __init__(
        self,
        cell: Cell,
        members: Members,
        seed: int,
        met: Collection[int],
        prepare: Callable[[str, Visit], None],
    ) -> None:
        assert cell.users
        self._cell, self._stratum, self._members, self._prepare = cell, cell.users, members, prepare
        self._seed, self._shares = f"{seed}/{cell.users.key}", members.weights.cumsum()
        self._offset = random.Random(self._seed).random()
        self._new = (user for user in map(cell.users.user, itertools.count()) if user not in met)
        self._again: list[int] = []

    def begin(self, address: str) -> Visit:
        visit = self.of(heapq.heappop(self._again) if self._again else next(self._new))
        self._prepare(address, visit)
        return visit

    def repeat(self, visit: Visit) -> None:
        """Its window was void."""
        heapq.heappush(self._again, visit.user)

    def of(self, user: int) -> Visit:
        """Each turn halves the largest gap that earlier ones left (van der Corput's sequence).

        The random offset gives each kind of user exactly its weight as its chance, at every turn.
        """
        halved = int(f"{self._stratum.turn_of(user):0{_BITS}b}"[::-1], 2) / 2**_BITS
        row = int(np.searchsorted(self._shares, (halved + self._offset) % 1 * self._shares[-1], side="right"))
        members, page_bytes = self._members, self._cell.workload.page_bytes
        values: dict[str, Any] = {
            name: field_value(name, float(own[row])) for name, own in members.values.items()
        }
        size_bytes = values.pop(SIZE_FIELD, page_bytes)
        return Visit(
            user,
            replace(self._cell.link, **values),
            None if page_bytes is None else size_bytes,
            members.group_names[int(members.groups[row])] if members.group_names else None,
            f"{self._seed}/{user}",
        )
