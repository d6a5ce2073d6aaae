"""A network: two namespaces, and the lanes between them."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from pqtestbed.errors import HostError
from pqtestbed.model import Backend, Link, Tcp
from pqtestbed.netns import loss_check, rtt_check, stack
from pqtestbed.netns.backend import choose_backend
from pqtestbed.netns.lanes import MOST_LANES, Lane, LaneCounters
from pqtestbed.netns.namespaces import Namespaces
from pqtestbed.netns.netem import NetemLinks
from pqtestbed.netns.netlink import Netlink
from pqtestbed.netns.userspace import UserspaceLinks
from pqtestbed.netns.wiring import Wiring
from pqtestbed.store.manifest import Check

if TYPE_CHECKING:
    from pqtestbed.toolchain import Toolchain

_NAMESPACES = ("client", "server", "middle")


class Network:
    """Exists inside a `with` block, and has one lane for each path.

    A connection from the `client` namespace to a lane's `server_address` takes that lane, both ways.
    Networks with the same seed drop the same packets, so give each of a run's networks its own.
    """

    def __init__(
        self, toolchain: "Toolchain", paths: Sequence[tuple[Link, Tcp]], backend: Backend, seed: int
    ) -> None:
        if not 1 <= len(paths) <= MOST_LANES:
            raise ValueError(f"a network has from 1 to {MOST_LANES} lanes, not {len(paths)}")
        if len({(tcp.syn_backoff, tcp.metrics_cache) for _, tcp in paths}) > 1:
            raise ValueError("the lanes of a network share syn_backoff and metrics_cache")
        self.lanes = [Lane(index, link, tcp) for index, (link, tcp) in enumerate(paths)]
        self.backend = backend
        self._toolchain = toolchain
        self._seed = seed

    def __enter__(self) -> Self:
        if self.backend == "netem":
            choose_backend("netem", {lane.link for lane in self.lanes})
        with contextlib.ExitStack() as undo:
            try:
                self._build(undo)
            except OSError as error:
                raise HostError(
                    f"could not build the network: {error.filename or 'system'}: {error.strerror}"
                ) from error
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _build(self, undo: contextlib.ExitStack) -> None:
        self._namespaces = undo.enter_context(
            Namespaces(_NAMESPACES, self._toolchain.program("pqtestbed-enter"))
        )
        self.client, self.server, middle = (self._namespaces[name] for name in _NAMESPACES)
        stack.configure_end(self.client, self.lanes[0].tcp)
        stack.configure_end(self.server, self.lanes[0].tcp)
        stack.configure_middle(middle, forwarding=self.backend == "netem")
        self._wiring = Wiring(*(undo.enter_context(Netlink(self._namespaces[name])) for name in _NAMESPACES))
        self._links: NetemLinks | UserspaceLinks
        if self.backend == "netem":
            self._links = NetemLinks(self._wiring, self.lanes, self._seed)
        else:
            program = self._toolchain.program("pqtestbed-link")
            self._links = UserspaceLinks(program, self._wiring, self.lanes, self._seed, undo)
        self._wiring.wait_for_carrier()

    def counters(self) -> list[LaneCounters]:
        """For each lane, since the network came up. The probes of `check_rtt` count too."""
        by_index = self._links.counters()
        return [by_index[lane.index] for lane in self.lanes]

    def check_rtt(self) -> list[Check]:
        """Measure each lane, before there is traffic."""
        return rtt_check.check_rtt(self.client, self.server, self.lanes, self.raise_if_broken)

    def check_loss(self, lanes: Sequence[Lane]) -> Check:
        """Judge the drops so far on lanes of one Link, taken together."""
        return self.check_losses([lanes])[0]

    def check_losses(self, groups: Sequence[Sequence[Lane]]) -> list[Check]:
        """`check_loss` for each group, from one reading of the counters."""
        if any(len({lane.link for lane in lanes}) != 1 for lanes in groups):
            raise ValueError("the lanes of a loss check share one Link")
        counters = self.counters()
        strays = loss_check.Strays(
            dropped=self._links.overruns() + self._wiring.refused_packets(),
            offered=loss_check.count_offered(counters),
            connections=stack.connections_opened(self.client) / max(len(groups), 1),
        )
        return [
            loss_check.check_loss(lanes[0].link, [counters[lane.index] for lane in lanes], strays)
            for lanes in groups
        ]

    def check_stack(self) -> Check:
        """Whether either end's TCP has so far run short of anything, often enough to matter."""
        return stack.check_stack(self.client, self.server)

    def settings(self) -> dict[str, Any]:
        """As the kernel reports them. The two ends have the same sysctls."""
        return {
            "lanes": len(self.lanes),
            "rootless": self._namespaces.rootless,
            "sysctls": stack.read_sysctls(self.client),
            **self._links.settings(),
        }

    def raise_if_broken(self) -> None:
        self._namespaces.raise_if_broken()
        self._links.raise_if_broken()

    def pin(self, cpus: set[int]) -> None:
        """Keep the link programs to these CPUs."""
        self._links.pin(cpus)

    def cpu_seconds(self) -> float:
        """Of the link programs. netem has none."""
        return self._links.cpu_seconds()
