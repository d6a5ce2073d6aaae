"""A rough time for an experiment, on two cores of a server CPU of about 2021."""

import functools
import math
from collections.abc import Mapping, Sequence
from datetime import timedelta

from pqtestbed.model import FIXED_PERCENTILES, NS_PER_S, Cell, Experiment, cross, group_by
from pqtestbed.pooling.families import added_cells, families, rate_of
from pqtestbed.sweep.plan import Batch, Cost, Costs, Group, plan
from pqtestbed.sweep.plan.cost import PAYLOAD_BYTES
from pqtestbed.sweep.plan.guessed_cost import guess_cost
from pqtestbed.sweep.plan.lanes import LanePlan, attempts_share
from pqtestbed.sweep.scheduling.pacer import control_share

DEFAULT_TARGET_RATE = 5.0

_CORES, _MOST_PLANNED = 2, 1400
# Wall time for each second of CPU time, with what is measured again.
_PACED, _PACED_IN_REAL_TIME = 1.4, 1.1
_RAMP_S, _RAMP_DURATIONS = 3, 1.5
_SET_UP_S, _SET_UP_PER_SUITE_S, _SET_UP_PER_LANE_S = 2.5, 0.3, 0.001
# Connections that each suite makes alone, and the time for recording and replaying a hundred.
_ALONE_CONNECTIONS, _RECORDING_S = 20, 1.2
_REPORT_S, _REPORT_PER_CELL_S, _LONGEST_REPORT_S = 4, 0.12, 40
# Of a pooled family's attempts, at the loss rates that it adds.
_ADDED_SHARE = 0.2
_PACKETS_BESIDE_DATA = 6
_SPACED_PACKET_NS = 120_000
_FIRST_RETRY_NS = NS_PER_S
# For a page: its browser's start and end with the controls after it, each request's CPU time, and each
# origin's keys. Its round trips grow with the depth of its origins.
_BROWSER_S, _REQUEST_S, _ORIGIN_S = 0.8, 0.003, 0.1
_PAGE_ROUND_TRIPS, _DOUBLING_LOSS_PCT = 3, 2


class Forecast:
    def __init__(
        self, experiment: Experiment, target_rate_per_s: float = DEFAULT_TARGET_RATE, is_root: bool = True
    ) -> None:
        self._is_root = is_root
        self._experiment, self._target_rate_per_s = experiment, target_rate_per_s
        cells = _standing_for(experiment.measurable)
        self._scale = len(experiment.measurable) / max(1, len(cells))
        self._added = set(added_cells(cells) if experiment.chooses_rates else ())
        self._cells = [*cells, *self._added]

    def time(self, report: bool = True) -> timedelta:
        experiment, cells = self._experiment, self._experiment.measurable
        loaded = [cell.workload for cell in cells if cell.workload.is_throughput]
        seconds = sum((work.repeats + _RAMP_DURATIONS) * work.duration_ns / NS_PER_S for work in loaded)
        if experiment.budget_ns is None:
            seconds += self._sweep_s(experiment.samples or experiment.effective_samples or 0)
        else:
            seconds += experiment.budget_ns / NS_PER_S
        if report:
            seconds += min(_LONGEST_REPORT_S, _REPORT_S + _REPORT_PER_CELL_S * len(experiment.whole_cells))
        return timedelta(seconds=round(seconds))

    def samples_within(self, budget_ns: int) -> int:
        """For each cell or, if it is pooled, what they are worth. The time is nearly linear in them."""
        fixed_s, samples = self._sweep_s(0), 1000.0
        for _ in range(3):
            each_s = (self._sweep_s(samples) - fixed_s) / samples
            samples = max(0.1, (budget_ns / NS_PER_S - fixed_s) / each_s if each_s else 0)
        return int(float(f"{samples:.2g}"))

    @functools.cached_property
    def _costs(self) -> Costs:
        exchanges = {
            exchange for cell in self._cells for exchange in (cell.exchange, cell.exchange.handshake)
        }
        return {exchange: guess_cost(exchange) for exchange in exchanges}

    @functools.cached_property
    def _pooled(self) -> dict[Cell, float]:
        """Each one's attempts for one effective sample."""
        found: dict[Cell, float] = {}
        for family in families(self._cells) if self._experiment.chooses_rates else ():
            asked = [cell for cell in family if cell not in self._added]
            others = [cell for cell in family if cell in self._added]
            total = _attempts_per_effective(asked, self._costs[asked[0].exchange], self._experiment)
            found |= dict.fromkeys(asked, total * (1 - _ADDED_SHARE if others else 1) / len(asked))
            found |= dict.fromkeys(others, total * _ADDED_SHARE / max(1, len(others)))
        return found

    @functools.cached_property
    def _batches(self) -> list[Batch]:
        return plan(self._cells, self._costs, _CORES, self._pooled).latency

    def _sweep_s(self, samples: float) -> float:
        experiment, cells = self._experiment, self._cells
        if hosts := {cell.target.host for cell in cells if cell.target}:
            return _SET_UP_S + self._scale * len(cells) * samples / self._target_rate_per_s / len(hosts)
        costs, pooled = self._costs, self._pooled
        attempts = {cell: samples * pooled.get(cell, attempts_share(cell)) for cell in cells}
        seconds = _SET_UP_S + _RECORDING_S * len({cell.exchange for cell in cells if cell.mode == "replay"})
        seconds += sum(
            _SET_UP_PER_SUITE_S + _ALONE_CONNECTIONS * c.compute_ns[0] / NS_PER_S for c in costs.values()
        )
        pages = [exchange.har for exchange in costs if exchange.har]
        seconds += sum(2 * _BROWSER_S + _ORIGIN_S * page.origins for page in pages)
        once_s, seconds = seconds, 0
        for batch in self._batches:
            lanes = {name: each for testbed in batch.testbeds for name, each in testbed.lanes.items()}
            seconds += _SET_UP_PER_LANE_S * sum(each.lane_count for each in lanes.values())
            loaded = [each.link for each in lanes.values() if each.is_common]
            seconds += max(map(cross.settling_ns, loaded), default=0) / NS_PER_S
            for group in batch.groups:
                paced = _PACED_IN_REAL_TIME if self._is_root and group.is_real_time else _PACED
                seconds += _starting_s(group, paced, lanes, attempts, costs) + max(
                    _last_wait_s(cell, attempts[cell], cell in pooled, costs[cell.exchange], experiment)
                    for cell in group.cells
                    if cell not in self._added
                )
        return once_s + self._scale * seconds


def _standing_for(cells: Sequence[Cell]) -> Sequence[Cell]:
    """Of a large grid, so many of its paths as make one batch. The others are taken to be like them."""
    if len(cells) <= _MOST_PLANNED:
        return cells
    links = {link: link.without_loss() for link in {cell.link for cell in cells}}
    paths = list(
        group_by(cells, lambda cell: (links[cell.link], cell.tcp, cell.workload, cell.target)).values()
    )
    step = len(cells) / _MOST_PLANNED
    return [
        cell
        for at in range(max(1, round(len(paths) / step)))
        for cell in paths[int((at + 0.5) * step) % len(paths)]
    ]


def _attempts_per_effective(asked: Sequence[Cell], cost: Cost, experiment: Experiment) -> float:
    draws = _PACKETS_BESIDE_DATA + 1.5 * (cost.bytes_up + cost.bytes_down) / PAYLOAD_BYTES
    draws *= _connections(asked[0])
    lowest, highest = (draws * end(max(rate_of(cell)) for cell in asked) / 100 for end in (min, max))
    if 1 - min(experiment.percentiles) / 100 < lowest / 2:
        # Every percentile lies among the attempts that met loss, and the added rates give many of those.
        return min(1, math.e * highest) + 0.3 * math.sqrt(highest - lowest)
    return 1 + 0.7 * math.sqrt(highest - lowest)


def _connections(cell: Cell) -> int:
    """Those of an attempt that loses nothing."""
    return 2 if 0 < cell.backup_after_ns < cell.link.rtt_ns else 1


def page_attempt_s(cell: Cell) -> float:
    """Pages are loaded one at a time, each in a new browser."""
    assert cell.workload.har
    page, link = cell.workload.har, cell.link
    round_trips = (
        _PAGE_ROUND_TRIPS * math.log2(1 + page.origins) * (1 + link.mean_loss_pct / _DOUBLING_LOSS_PCT)
    )
    load_ns = round_trips * cross.full_rtt_ns(link) + guess_cost(cell.exchange).transmission_ns(link)
    return _BROWSER_S + _REQUEST_S * page.requests + load_ns / NS_PER_S


def _attempt_ns(cell: Cell, group: Group, cost: Cost) -> float:
    """A rate spaces the packets out, and then each wakes the link and an end by itself."""
    packets = (cost.bytes_up + cost.bytes_down) / PAYLOAD_BYTES
    is_spaced = cost.transmission_ns(cell.link) > packets * _SPACED_PACKET_NS / 2
    return _connections(cell) * group.cpu_ns + (packets * _SPACED_PACKET_NS if is_spaced else 0)


def _starting_s(
    group: Group, paced: float, lanes: Mapping[str, LanePlan], attempts: Mapping[Cell, float], costs: Costs
) -> float:
    """The CPU sets the pace, or else the lanes that carry one connection at a time."""
    if group.loads_pages:
        return sum(attempts[cell] * page_attempt_s(cell) for cell in group.cells)
    total = sum(attempts[cell] for cell in group.cells)
    if not total:
        return 0
    each_ns = sum(attempts[c] * _attempt_ns(c, group, costs[c.exchange]) for c in group.cells) / total
    starts_per_s = min(group.highest_per_s, NS_PER_S / (paced * each_ns))
    seconds = total / starts_per_s / (1 - control_share(starts_per_s))
    seconds += min(_RAMP_S, total / group.first_per_s)
    for cell in (each for each in group.cells if lanes[each.id].exclusive):
        lane = lanes[cell.id]
        busy_s = (costs[cell.exchange].loss_free_ns(cell) + cell.link.rtt_ns + lane.pause_ns) / NS_PER_S
        busy_s = max(busy_s, lane.sharers * lane.period_ns / NS_PER_S)
        seconds = max(seconds, attempts[cell] * busy_s / lane.lane_count)
    return seconds


def _last_wait_s(cell: Cell, attempts: float, is_pooled: bool, cost: Cost, experiment: Experiment) -> float:
    """Each further try at connecting takes twice as long, and fails as often."""
    q = max(experiment.percentiles if is_pooled else (*experiment.percentiles, *FIXED_PERCENTILES))
    failing = 1 - math.prod(1 - pct / 100 for pct in rate_of(cell))
    if 0 < cell.backup_after_ns <= _FIRST_RETRY_NS:
        # Both connections must fail.
        failing **= 2
    tries = math.log(max(0.7 * (1 - q / 100), 1 / (attempts + 1))) / math.log(failing) if failing else 0
    return min(cell.timeout_ns / NS_PER_S, 2 ** min(tries, 20) + cost.loss_free_ns(cell) / NS_PER_S)
