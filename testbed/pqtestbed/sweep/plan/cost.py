"""What one connection takes of the machine and of a link."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pqtestbed.model import NS_PER_S, Cell, Exchange, Link, Mode, cross
from pqtestbed.model.cell import MODES
from pqtestbed.model.headers import TCP_IP_BYTES

# Rough costs of the kernel and the link. They only set the pacer's first rate and group suites by weight.
_CONNECTION_NS = 200_000
_PACKET_NS = 12_000
PAYLOAD_BYTES = Link.mtu - TCP_IP_BYTES


@dataclass(frozen=True)
class Cost:
    """As the preflight found it. `compute_ns` has both sides' time for each of its connections."""

    bytes_up: int
    bytes_down: int
    compute_ns: Sequence[int]
    server_compute_ns: float
    # Where a connection may also wait for something, as a user's program can.
    longest_ns: int = 0
    # The client's time before its hello, where a recording tells.
    hello_compute_ns: float = 0

    @property
    def steps_ns(self) -> tuple[float, float, float]:
        """The compute time for the hello, on the server, and for the server's answer."""
        known_ns = self.hello_compute_ns, self.server_compute_ns
        return *known_ns, max(0, statistics.median(self.compute_ns) - sum(known_ns))

    def cpu_ns(self, mode: Mode) -> float:
        packets = 10 + 1.5 * math.ceil((self.bytes_up + self.bytes_down) / PAYLOAD_BYTES)
        compute_ns = statistics.fmean(self.compute_ns) if MODES[mode].computes else 0
        return _CONNECTION_NS + packets * _PACKET_NS + compute_ns

    def loss_free_ns(self, cell: Cell) -> float:
        """Roughly how long the cell's attempt takes, at worst if there is cross traffic."""
        windows = math.log2(1 + (self.bytes_up + self.bytes_down) / PAYLOAD_BYTES / cell.tcp.initcwnds[1])
        round_trips = 1 + max(1, windows) + (cell.workload.page_bytes is not None)
        return round_trips * cross.full_rtt_ns(cell.link) + self.transmission_ns(cell.link) + self.longest_ns

    def transmission_ns(self, link: Link) -> float:
        directions = ((self.bytes_up, link.rate_up_bps), (self.bytes_down, link.rate_down_bps))
        return max(8 * size * NS_PER_S / rate if rate else 0 for size, rate in directions)


Costs = Mapping[Exchange, Cost]
