"""Finding out what this kernel can do, and choosing between netem and the userspace link."""

import errno
import functools
from collections.abc import Iterable

from pqtestbed.errors import HostError
from pqtestbed.model import Backend, Link, Tcp
from pqtestbed.netns import stack
from pqtestbed.netns.namespaces import Namespaces
from pqtestbed.netns.netlink import Netlink, Refused
from pqtestbed.netns.qdisc import LONGEST_JITTER_NS, Netem, add_netem
from pqtestbed.netns.wiring import LOOPBACK, Interface, Wiring

_NO_NETEM = "this kernel has no netem (sch_netem)"


def choose_backend(requested: str, links: Iterable[Link], toolchain: object = None) -> tuple[Backend, str]:
    """The back end to use for "auto", "netem" or "userspace", and why. Needs no toolchain."""
    if requested == "userspace":
        return "userspace", "as asked"
    obstacle = _beyond_netem(links) or (None if has_netem() else _NO_NETEM)
    if obstacle is None:
        return "netem", "as asked" if requested == "netem" else "this kernel has it"
    if requested == "netem":
        raise HostError(f"cannot use netem: {obstacle}. Use the userspace back end: --backend userspace")
    return "userspace", obstacle


def _beyond_netem(links: Iterable[Link]) -> str | None:
    for link in links:
        if link.burst_ns:
            return "netem counts bursts of loss in packets, and link.burst is a time"
        if link.jitter_ns > LONGEST_JITTER_NS:
            return "netem has no jitter above 2.1 s"
    return None


def has_netem() -> bool:
    """Try it, since the kernel may load the module only when asked."""
    try:
        _try_netem()
    except Refused as refusal:
        if refusal.errno not in (errno.ENOENT, errno.EOPNOTSUPP):
            raise
        return False
    return True


# Only success is remembered: someone may load the module after a refusal.
@functools.cache
def _try_netem() -> None:
    with Namespaces(["trial"]) as namespaces, Netlink(namespaces["trial"]) as netlink:
        add_netem(Interface(netlink, LOOPBACK), Netem(), seed=0)


def rehearse() -> bool:
    """Build the part of a network that needs no toolchain. Gives whether that took a user namespace."""
    with (
        Namespaces(["client", "server"]) as namespaces,
        Netlink(namespaces["client"]) as client,
        Netlink(namespaces["server"]) as server,
    ):
        stack.configure_end(client.namespace, Tcp())
        Wiring(client, server, middle=server).join(client, server, mtu=Link().mtu, aggregates=False)
        return namespaces.rootless
