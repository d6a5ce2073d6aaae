"""Measuring how fast this machine can move one TCP connection's packets over a link."""

import contextlib
from collections.abc import Callable, Iterator

from pqtestbed.errors import HostError
from pqtestbed.model import NS_PER_S, Link, Tcp
from pqtestbed.model.headers import ETHERNET_BYTES, TCP_IP_BYTES
from pqtestbed.netns.checks.connections import connected, transfer_ns
from pqtestbed.netns.lanes import Lane
from pqtestbed.netns.namespaces.handles import NetNamespace

# Enough delay that a back end times each packet, as on a real lane, and too little for a window to bind.
_RTT_NS = 200_000
_PACKETS = 2000


def free_path(link: Link) -> tuple[Link, Tcp]:
    """One whose packets cost the machine what the link's do, and which only the machine holds back."""
    return Link(rtt_ns=_RTT_NS, mtu=link.mtu, loss_unit=link.loss_unit), Tcp(initcwnd=100)


@contextlib.contextmanager
def transfer_timer(client: NetNamespace, server: NetNamespace, lane: Lane) -> Iterator[Callable[[], float]]:
    """Gives a function that times one transfer, in bits a second with their headers."""
    bits = 8 * _PACKETS * (lane.link.mtu + ETHERNET_BYTES)

    def measure() -> float:
        took_ns = transfer_ns(sender, receiver, _PACKETS * (lane.link.mtu - TCP_IP_BYTES))
        return bits * NS_PER_S / (took_ns - _RTT_NS // 2)

    try:
        with connected(client, server, lane) as (receiver, sender):
            # The first transfer opens the windows.
            measure()
            yield measure
    except OSError as error:
        raise HostError(f"could not measure the link's top speed: {error}; run again") from None
