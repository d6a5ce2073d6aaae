"""A rough time for an experiment, on two cores of a server CPU of about 2021."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta

from pqtestbed.model import FIXED_PERCENTILES, NS_PER_S, Cell, Experiment
from pqtestbed.pooling.families import added_cells, families, rate_of
from pqtestbed.sweep.plan import Batch, Cost, Costs, Group, plan
from pqtestbed.sweep.plan.cost import PAYLOAD_BYTES
from pqtestbed.sweep.plan.guessed_cost import guess_cost

DEFAULT_TARGET_RATE = 5.0

_CORES = 2
# Wall time for each second of CPU time, with controls and with what is measured again.
_PACED, _RAMP_S, _RAMP_DURATIONS = 1.25, 5, 1.5
_SET_UP_S, _SET_UP_PER_SUITE_S, _SET_UP_PER_LANE_S = 4, 0.4, 0.005
# Connections that each suite makes alone, and the time for recording and replaying a hundred.
_ALONE_CONNECTIONS, _RECORDING_S = 20, 1.2
_REPORT_S, _REPORT_PER_CELL_S, _LONGEST_REPORT_S = 4, 0.12, 40
# Of a pooled family's attempts, at the loss rates that it adds.
_ADDED_SHARE = 0.2
_PACKETS_BESIDE_DATA = 6
_FIRST_RETRY_NS = NS_PER_S


def estimate(
    experiment: Experiment, target_rate_per_s: float = DEFAULT_TARGET_RATE, report: bool = True
) -> timedelta:
    cells = experiment.measurable
    loaded = [cell.workload for cell in cells if cell.workload.is_throughput]
    seconds = sum((work.repeats + _RAMP_DURATIONS) * work.duration_ns / NS_PER_S for work in loaded)
    if experiment.budget_ns is not None:
        seconds += experiment.budget_ns / NS_PER_S
    elif cells[0].target:
        hosts = len({cell.target.host for cell in cells if cell.target})
        samples = experiment.samples or experiment.effective_samples or 0
        seconds += _SET_UP_S + len(cells) * samples / target_rate_per_s / hosts
    else:
        seconds += _sweep_s(experiment)
    if report:
        seconds += min(_LONGEST_REPORT_S, _REPORT_S + _REPORT_PER_CELL_S * len(cells))
    return timedelta(seconds=round(seconds))


def _sweep_s(experiment: Experiment) -> float:
    added = added_cells(experiment.measurable) if experiment.chooses_rates else []
    cells = [*experiment.measurable, *added]
    exchanges = {exchange for cell in cells for exchange in (cell.exchange, cell.exchange.handshake)}
    costs = {exchange: guess_cost(exchange) for exchange in exchanges}
    attempts = dict.fromkeys(cells, float(experiment.samples or experiment.effective_samples or 0))
    pooled = set()
    for family in families(cells) if experiment.chooses_rates else ():
        asked = [cell for cell in family if cell not in added]
        total = attempts[asked[0]] * _attempts_per_effective(asked, costs[asked[0].exchange], experiment)
        others = [cell for cell in family if cell in added]
        attempts |= dict.fromkeys(asked, total * (1 - _ADDED_SHARE if others else 1) / len(asked))
        attempts |= dict.fromkeys(others, total * _ADDED_SHARE / max(1, len(others)))
        pooled |= set(family)
    seconds = _SET_UP_S + _RECORDING_S * len({cell.exchange for cell in cells if cell.mode == "replay"})
    seconds += sum(
        _SET_UP_PER_SUITE_S + _ALONE_CONNECTIONS * c.compute_ns[0] / NS_PER_S for c in costs.values()
    )
    for batch in plan(cells, costs, _CORES, pooled).latency:
        seconds += _SET_UP_PER_LANE_S * sum(
            p.lane_count for each in batch.testbeds for p in each.lanes.values()
        )
        for group in batch.groups:
            seconds += _starting_s(group, batch, attempts, costs) + max(
                _last_wait_s(cell, attempts[cell], cell in pooled, costs[cell.exchange], experiment)
                for cell in group.cells
                if cell not in added
            )
    return seconds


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


def _starting_s(group: Group, batch: Batch, attempts: Mapping[Cell, float], costs: Costs) -> float:
    """The CPU sets the pace, or else the lanes that carry one connection at a time."""
    total = sum(attempts[cell] for cell in group.cells)
    connections = sum(attempts[cell] * _connections(cell) for cell in group.cells)
    seconds = max(connections * _PACED * group.cpu_ns / NS_PER_S, total / group.highest_per_s)
    seconds += min(_RAMP_S, total / group.first_per_s)
    lanes = {name: each for testbed in batch.testbeds for name, each in testbed.lanes.items()}
    for cell in (each for each in group.cells if lanes[each.id].exclusive):
        lane = lanes[cell.id]
        busy_s = _loss_free_s(cell, costs[cell.exchange]) + (cell.link.rtt_ns + lane.pause_ns) / NS_PER_S
        seconds = max(seconds, attempts[cell] * busy_s / lane.lane_count)
    return seconds


def _loss_free_s(cell: Cell, cost: Cost) -> float:
    windows = math.log2(1 + (cost.bytes_up + cost.bytes_down) / PAYLOAD_BYTES / cell.tcp.initcwnds[1])
    round_trips = 1 + max(1, windows) + (cell.workload.page_bytes is not None)
    return (round_trips * cell.link.rtt_ns + cost.transmission_ns(cell.link)) / NS_PER_S


def _last_wait_s(cell: Cell, attempts: float, is_pooled: bool, cost: Cost, experiment: Experiment) -> float:
    """Each further try at connecting takes twice as long, and fails as often."""
    q = max(experiment.percentiles if is_pooled else (*experiment.percentiles, *FIXED_PERCENTILES))
    failing = 1 - math.prod(1 - pct / 100 for pct in rate_of(cell))
    if 0 < cell.backup_after_ns <= _FIRST_RETRY_NS:
        # Both connections must fail.
        failing **= 2
    tries = math.log(max(0.7 * (1 - q / 100), 1 / (attempts + 1))) / math.log(failing) if failing else 0
    return min(cell.timeout_ns / NS_PER_S, 2 ** min(tries, 20) + _loss_free_s(cell, cost))
