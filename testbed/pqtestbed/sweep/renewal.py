"""Records anew during a sweep, so that its samples don't all rest on one moment of the CPU's speed."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from pqtestbed.model import NS_PER_S, Stack, group_by
from pqtestbed.sweep.job import Job
from pqtestbed.sweep.loop import AttemptLoop
from pqtestbed.sweep.part_log import PartLog
from pqtestbed.sweep.recordings import Recordings, connections_wanted, to_replay
from pqtestbed.sweep.scheduling.attempts import LOOKAHEAD_NS, ReadyCell
from pqtestbed.sweep.testbed import Setup
from pqtestbed.sweep.trials import TrialTestbed

_FIRST_AFTER_NS = 20 * NS_PER_S
# It then waits this many times as long as it took, and this share of the sweep so far.
_REST_FACTOR = 25
_REST_SHARE = 0.25


class Renewal(contextlib.ExitStack):
    def __init__(self, job: Job, setup: Setup, log: PartLog, recordings: Recordings) -> None:
        super().__init__()
        self._job, self._log, self._recordings = job, log, recordings
        # With a loop of its own: the sweep's clients keep their samples meanwhile.
        self._setup = replace(setup, loop=AttemptLoop(setup.host))
        self._testbeds: dict[Stack, TrialTestbed] = {}
        self._began_ns = self._due_ns = 0

    def __enter__(self) -> Self:
        # Now, because building a network would disturb the sweep.
        replayed = to_replay(self._log.not_stopped(self._job.cells))
        for stack, cells in group_by(replayed, lambda cell: cell.stack).items():
            testbed = TrialTestbed(self._setup, cells[0], self._job.experiment.tolerance_ns)
            self._testbeds[stack] = self.enter_context(testbed)
        return self

    def renew_if_due(self, cells: Sequence[ReadyCell]) -> list[ReadyCell]:
        """Give those that have new recordings. No attempt starts meanwhile, so these are made alone too."""
        host = self._setup.host
        now_ns = host.now_ns()
        if not self._began_ns:
            self._began_ns, self._due_ns = now_ns, now_ns + _FIRST_AFTER_NS
        if now_ns < self._due_ns or not to_replay([cells[0].cell]):
            return []
        self._log.show("recording anew")
        host.wait(LOOKAHEAD_NS / NS_PER_S)
        renewed, kept = set(), []
        for stack, alike in group_by((ready.cell for ready in cells), lambda cell: cell.stack).items():
            wanted = connections_wanted(alike, self._job)
            for exchange, trial in self._testbeds[stack].run(wanted, replayed=wanted).items():
                if trial.check and trial.check["passed"] and not trial.stop:
                    self._recordings.replace(exchange, trial.recorded)
                    renewed.add(exchange)
                else:
                    kept.append(exchange.id)
        self._log.add_setting("renewals", {"renewed": len(renewed), "failed_and_kept": kept})
        rest_ns = max(_REST_FACTOR * (host.now_ns() - now_ns), _REST_SHARE * (now_ns - self._began_ns))
        self._due_ns = host.now_ns() + round(rest_ns)
        return [ready for ready in cells if ready.cell.exchange in renewed]
