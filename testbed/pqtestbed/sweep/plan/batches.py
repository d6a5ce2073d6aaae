"""Which cells share a network, which share their time, and how fast their attempts may start."""

import math
import statistics
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pqtestbed.errors import HostError
from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Link, content_id, group_by
from pqtestbed.pooling.families import LossRate, at_rate, family_id
from pqtestbed.sweep.plan.cost import Costs
from pqtestbed.sweep.plan.cross_lanes import bearable_shares, plan_cross_lanes
from pqtestbed.sweep.plan.lanes import LanePlan, attempts_share, lane_shares, lanes_for_ports, plan_lanes

# Keys of a testbed's lanes, beside the ids of its cells.
CONTROL, LOAD = "control", "load"
_CONTROL_LINK = Link(rtt_ns=5 * NS_PER_MS)
# For a client that needs a lane to itself.
_OWN_CONTROL_LANES = 64

# What one network has lanes for.
_CELLS_PER_BATCH = 1500
_THROUGHPUT_CELLS_PER_TESTBED = 12
# Python could not feed more.
_MOST_WORKERS = 8
_STARTS_PER_WORKER_PER_S = 4000
_FLOOD_PER_WORKER_PER_S = 8000
# Connections that cost more than this would delay cheap ones, so they get time slices of their own.
HEAVY_NS = 6 * NS_PER_MS
# Heavy ones share their slices within this factor. Two that differ by less than the next are never parted.
_LIKE_WEIGHT, _SAME_WEIGHT = 2, 1.2
_FIRST_UTILISATION = 0.15
# Under `workload.load`, the timed connections must add little to it.
_UTILISATION_UNDER_LOAD = 0.1
_LOOKS_FOR_A_TURN_PER_S = 75
# Between two pages.
CONTROLS_PER_PAGE = 3


@dataclass(frozen=True)
class TestbedPlan:
    """One network with its server and clients. Targets have no lanes, and get no network."""

    cells: Sequence[Cell]
    lanes: Mapping[str, LanePlan] = field(default_factory=dict)
    # How many processes each side gets.
    workers: int = 1
    server_has_own_cores: bool = False

    def share_cores(self, cpus: list[int]) -> tuple[list[int], list[int]]:
        """The client's and the server's."""
        if not self.server_has_own_cores:
            return cpus, cpus
        if len(cpus) < 2:
            raise HostError("throughput and load need two cores, one for the client and one for the server")
        return cpus[: -self.workers], cpus[-self.workers :]


class Group(NamedTuple):
    """Cells whose attempts are interleaved. `cpu_ns` is about what one takes of the machine."""

    cells: Sequence[Cell]
    cpu_ns: float
    first_per_s: float
    highest_per_s: float

    @property
    def is_real_time(self) -> bool:
        """Whether each step is so short, and so well known, that nothing need interrupt it.

        A page's browser takes every core, and the link and the server must not wait for it.
        """
        is_light = self.cpu_ns <= HEAVY_NS
        return self.loads_pages or (
            is_light and all(c.stack.is_ours and not c.workload.loads_server for c in self.cells)
        )

    @property
    def loads_pages(self) -> bool:
        """If so, each attempt has the machine to itself, and `cpu_ns` is of the controls between them."""
        return self.cells[0].workload.har is not None


class Batch(NamedTuple):
    """Testbeds that exist at the same time, and the groups that take turns on them."""

    testbeds: list[TestbedPlan]
    groups: list[Group]


class Plan(NamedTuple):
    latency: list[Batch]
    throughput: list[TestbedPlan]


def plan(cells: Sequence[Cell], costs: Costs, cores: int, pooled: Collection[Cell] = ()) -> Plan:
    timed = [cell for cell in cells if not cell.workload.is_throughput]
    batches = [
        _batch(chunk, costs, cores, pooled)
        for links in split_by_link(timed, math.ceil(len(timed) / _CELLS_PER_BATCH), pooled)
        for share in bearable_shares(links, _testbed_key, _workers(cores))
        for chunk in _whole_families(share, 2 * _CELLS_PER_BATCH, pooled)
    ]
    # Sorted so that the suites to be compared share a testbed, and take turns on it.
    loaded = sorted((c for c in cells if c.workload.is_throughput), key=lambda c: c.workload.size_bytes)
    testbeds = [
        _testbed(chunk, costs, cores, {}, {})
        for alike in group_by(loaded, _network_key).values()
        for chunk in _chunks(alike, _THROUGHPUT_CELLS_PER_TESTBED)
    ]
    return Plan(batches, testbeds)


def split_by_link(cells: Iterable[Cell], count: int, pooled: Collection[Cell] = ()) -> list[tuple[Cell, ...]]:
    """Deal the links into at most `count` shares, so that all suites of a link are measured together.

    For cells that are `pooled`, links that differ only in their loss rate count as one.
    """

    def path(cell: Cell) -> Hashable:
        link = at_rate(cell, LossRate(0, 0)).link if cell in pooled else cell.link
        return content_id(link), cell.target

    groups = list(group_by(cells, path).values())
    return [
        tuple(cell for group in groups[first::count] for cell in group)
        for first in range(min(count, len(groups)))
    ]


def _group(cells: Sequence[Cell], costs: Costs, cores: int) -> Group:
    if cells[0].workload.har:
        control_ns = statistics.fmean(costs[cell.exchange.handshake].cpu_ns(cell.mode) for cell in cells)
        return Group(cells, control_ns, _LOOKS_FOR_A_TURN_PER_S, _LOOKS_FOR_A_TURN_PER_S)
    each_ns = [costs[cell.exchange].cpu_ns(cell.mode) for cell in cells]
    cpu_ns = statistics.fmean(each_ns, list(map(attempts_share, cells)))
    per_core_per_s, workers = NS_PER_S / cpu_ns, _workers(cores)
    highest_per_s = min(_STARTS_PER_WORKER_PER_S * workers, cores * per_core_per_s)
    if cells[0].workload.load_pct:
        highest_per_s = _UTILISATION_UNDER_LOAD * per_core_per_s * workers
    # On a single core, clients wait for servers too, and the pacer would take that for other people's noise.
    core_pairs = min(workers, cores / 2)
    return Group(cells, cpu_ns, _FIRST_UTILISATION * per_core_per_s * core_pairs, highest_per_s)


def _batch(cells: Sequence[Cell], costs: Costs, cores: int, pooled: Collection[Cell]) -> Batch:
    def weight_ns(cell: Cell) -> float:
        return max(costs[cell.exchange.handshake].cpu_ns(cell.mode), costs[cell.exchange].cpu_ns("replay"))

    classes = _weight_classes({weight_ns(cell) for cell in cells})

    def group_key(cell: Cell) -> Hashable:
        if cell.workload.har:
            return cell.workload.kind
        if cell.workload.load_pct:
            return _testbed_key(cell), cell.exchange, cell.workload.load_pct
        return cell.mode, classes[weight_ns(cell)]

    groups = [_group(alike, costs, cores) for alike in group_by(cells, group_key).values()]
    rates_per_s: dict[Cell, float] = {}
    for group in groups:
        # One cell of a pooled family may get half of its attempts.
        families = {family_id(cell) if cell in pooled else cell.id for cell in group.cells}
        takers = min(sum(map(attempts_share, group.cells)), 2 * len(families))
        rates_per_s |= {cell: group.highest_per_s * attempts_share(cell) / takers for cell in group.cells}
    common = plan_cross_lanes(cells, costs, _testbed_key, _workers(cores))
    testbeds = [
        _testbed(alike, costs, cores, rates_per_s, common) for alike in group_by(cells, _testbed_key).values()
    ]
    return Batch(testbeds, groups)


def _weight_classes(weights_ns: Iterable[float]) -> dict[float, float]:
    """Each weight's class, named by its lightest."""
    classes, lightest_ns, previous_ns = {}, 0.0, 0.0
    for weight_ns in sorted(weights_ns):
        if weight_ns > max(HEAVY_NS, _LIKE_WEIGHT * lightest_ns, _SAME_WEIGHT * previous_ns):
            lightest_ns = weight_ns
        classes[weight_ns], previous_ns = lightest_ns, weight_ns
    return classes


def _network_key(cell: Cell) -> Hashable:
    return cell.stack, cell.tcp.of_namespace, cell.tcp.receive_buffer_bytes(cell.link.mtu), cell.link.ip


def _testbed_key(cell: Cell) -> Hashable:
    return _network_key(cell), cell.workload.loads_server, cell.link.loss_unit


def _testbed(
    cells: Sequence[Cell],
    costs: Costs,
    cores: int,
    rates_per_s: Mapping[Cell, float],
    common: Mapping[str, LanePlan],
) -> TestbedPlan:
    """`rates_per_s` are the most starts that each paced cell gets. Throughput cells take turns."""
    first, workers = cells[0], _workers(cores)
    paced_per_s, flood_per_s = _STARTS_PER_WORKER_PER_S * workers, _FLOOD_PER_WORKER_PER_S * workers
    shares = lane_shares(cells)
    lanes = {
        cell.id: common.get(cell.id)
        or plan_lanes(cell, costs[cell.exchange], shares[cell.id], rates_per_s.get(cell, flood_per_s))
        for cell in cells
    }
    # Each unit of loss and each IP has its own way through the network, which the controls must share.
    control_link = replace(_CONTROL_LINK, loss_unit=first.link.loss_unit, ip=first.link.ip)
    control_lanes = (
        _OWN_CONTROL_LANES if first.client.program.needs_own_lane else lanes_for_ports(paced_per_s / 6)
    )
    lanes[CONTROL] = LanePlan(control_link, first.tcp.of_namespace, control_lanes)
    if first.workload.load_pct:
        lanes[LOAD] = LanePlan(Link(ip=first.link.ip), first.tcp.of_namespace, lanes_for_ports(flood_per_s))
    return TestbedPlan(cells, lanes, workers, server_has_own_cores=first.workload.loads_server)


def _workers(cores: int) -> int:
    return max(1, min(_MOST_WORKERS, cores // 2))


def _whole_families(cells: Sequence[Cell], size: int, pooled: Collection[Cell]) -> Iterator[Sequence[Cell]]:
    chunk: list[Cell] = []
    for family in group_by(cells, lambda cell: family_id(cell) if cell in pooled else cell.id).values():
        if chunk and len(chunk) + len(family) > size:
            yield chunk
            chunk = []
        chunk += family
    yield chunk


def _chunks(cells: Sequence[Cell], size: int) -> Iterator[Sequence[Cell]]:
    return (cells[first : first + size] for first in range(0, len(cells), size))
