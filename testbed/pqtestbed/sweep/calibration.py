"""Times control handshakes alone, for those of the sweep to be compared with."""

from collections.abc import Mapping, Sequence

from pqtestbed.model import NS_PER_S
from pqtestbed.store.samples import Packed
from pqtestbed.sweep.part_log import PartLog
from pqtestbed.sweep.scheduling.attempts import Completed, ReadyCell
from pqtestbed.sweep.scheduling.controls import TimesAlone
from pqtestbed.sweep.testbed import Setup

_WARM_UP_ROUNDS = 2
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 30
# No further round begins after this, once there have been the fewest.
_TIME_NS = 3 * NS_PER_S
_TRIES = 4


def time_alone(
    compute_ns: Mapping[ReadyCell, Sequence[int]], tolerance_ns: int, setup: Setup, log: PartLog
) -> dict[ReadyCell, TimesAlone]:
    """Time these controls, one connection at a time and in turns. One that stays uneven is left out."""
    found: dict[ReadyCell, TimesAlone] = {}
    for _ in range(_TRIES):
        if not (controls := [control for control in compute_ns if control not in found]):
            break
        warm_up = [setup.loop.once(c) for c in controls for _ in range(_WARM_UP_ROUNDS * len(c.clients))]
        valid, invalid = list[Packed](), log.samples.take(warm_up)
        for control, timed in _in_turns(controls, setup, log).items():
            alone = TimesAlone([each.sample.duration_ns for each in timed], compute_ns[control])
            if alone.is_steady(tolerance_ns):
                found[control] = alone
            (valid if control in found else invalid).extend(log.samples.take(timed))
        log.samples.store("controls", valid, invalid)
    return found


def _in_turns(controls: Sequence[ReadyCell], setup: Setup, log: PartLog) -> dict[ReadyCell, list[Completed]]:
    timed: dict[ReadyCell, list[Completed]] = {control: [] for control in controls}
    until_ns = setup.host.now_ns() + _TIME_NS
    for rounds in range(_MOST_ROUNDS):
        if rounds >= _FEWEST_ROUNDS and setup.host.now_ns() > until_ns:
            break
        log.show(f"timing {len(controls):,} suite(s) alone, round {rounds + 1} of {_FEWEST_ROUNDS} or more")
        for control in controls:
            timed[control].append(setup.loop.once(control))
    return timed
