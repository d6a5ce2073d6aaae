"""Which address an attempt may use, and when."""

import heapq
from collections.abc import Callable, Iterable

from pqtestbed.model import NS_PER_MS, NS_PER_S

# After a failure, packets of that connection may still be queued on its lane.
_REST_AFTER_FAILURE_NS = 5 * NS_PER_S
_LOOK_EVERY_NS = 20 * NS_PER_MS


class LanePool:
    """The server addresses that lead to one link, taken in turn.

    An exclusive lane carries one connection at a time, and is free `pause_ns` after its close. A shared
    one is free again `pause_ns` after a start. None starts again within `period_ns`.
    """

    def __init__(
        self, addresses: Iterable[str], pause_ns: int = 0, exclusive: bool = False, period_ns: int = 0
    ) -> None:
        self.addresses = list(addresses)
        self.exclusive = exclusive
        self._pause_ns, self._period_ns = pause_ns, period_ns
        self._next_starts_ns: dict[str, int] = {}
        # A heap, by when each is free, so that one which rests holds up no other.
        self._free = sorted((0, address) for address in self.addresses)

    def server_is_free(self, at_ns: int) -> bool:
        return True

    def take(self, start_ns: int) -> str | None:
        if not self._free or self._free[0][0] > start_ns:
            return None
        _, address = heapq.heappop(self._free)
        self._next_starts_ns[address] = start_ns + self._period_ns
        if not self.exclusive:
            self.give_back(address, start_ns)
        return address

    def give_back(self, address: str, at_ns: int, failed: bool = False) -> None:
        rest_ns = _REST_AFTER_FAILURE_NS if failed else 0
        free_ns = max(at_ns + self._pause_ns + rest_ns, self._next_starts_ns.get(address, 0))
        heapq.heappush(self._free, (free_ns, address))


class Turns:
    """Of a server that takes one connection at a time, or a machine that loads one page at a time."""

    def __init__(self, is_idle: Callable[[], bool] = lambda: True) -> None:
        self.is_taken = False
        # How many turns others must have before the next of a pool that leaves them some.
        self.owed = 0
        self.promised_to: LanePool | None = None
        self._is_idle, self._next_look_ns = is_idle, 0

    def is_free(self, at_ns: int) -> bool:
        """A client that has closed does not prove it: its last packets may be on their way, or lost."""
        if self.is_taken or at_ns < self._next_look_ns:
            return False
        if self._is_idle():
            return True
        self._next_look_ns = at_ns + _LOOK_EVERY_NS
        return False


class TurnPool(LanePool):
    """One that `goes_first` gets the next turn if it has to wait. After each, it `leaves` some to others."""

    def __init__(self, lanes: LanePool, turns: Turns, goes_first: bool = False, leaves: int = 0) -> None:
        super().__init__(lanes.addresses, exclusive=True)
        self._lanes, self._turns, self._goes_first, self._leaves = lanes, turns, goes_first, leaves

    def server_is_free(self, at_ns: int) -> bool:
        return not (self._leaves and self._turns.owed) and self._turns.is_free(at_ns)

    def take(self, start_ns: int) -> str | None:
        turns = self._turns
        if self._goes_first and turns.promised_to is None:
            turns.promised_to = self
        if turns.promised_to not in (None, self) or not self.server_is_free(start_ns):
            return None
        if address := self._lanes.take(start_ns):
            turns.is_taken, turns.promised_to = True, None
            turns.owed = self._leaves or max(0, turns.owed - 1)
        return address

    def give_back(self, address: str, at_ns: int, failed: bool = False) -> None:
        self._turns.is_taken = False
        if self._lanes.exclusive:
            self._lanes.give_back(address, at_ns, failed)


class TargetPool(LanePool):
    """One real machine, with starts `pause_ns` apart. Machines that share the set `busy` take turns."""

    def __init__(self, address: str, pause_ns: int, busy: set[str] | None) -> None:
        super().__init__([address], pause_ns, exclusive=busy is not None)
        self._busy = busy
        self._next_start_ns = 0

    def take(self, start_ns: int) -> str | None:
        if start_ns < self._next_start_ns or self._busy:
            return None
        self._next_start_ns = start_ns + self._pause_ns
        if self._busy is not None:
            self._busy.add(self.addresses[0])
        return self.addresses[0]

    def give_back(self, address: str, at_ns: int, failed: bool = False) -> None:
        if self._busy:
            self._busy.remove(address)
