"""Trying to send one byte more than each lane's MTU, as a program that probes the path does."""

import errno
from collections.abc import Sequence

from pqtestbed.model.headers import ETHERNET_BYTES
from pqtestbed.netns.checks.probes import Prober, open_prober
from pqtestbed.netns.checks.trials import Proof
from pqtestbed.netns.lanes import Lane, Way, directions
from pqtestbed.netns.namespaces.handles import NetNamespace


def check_mtu(client: NetNamespace, server: NetNamespace, lanes: Sequence[Lane]) -> list[Proof]:
    with open_prober(client, server, lambda *_: None) as prober:
        return [_judge(prober, lane) for lane in lanes]


def _judge(prober: Prober, lane: Lane) -> Proof:
    mtu = lane.link.mtu
    if ways := [each.way for each in directions(lane.link) if _takes(prober, lane, each.way, mtu + 1)]:
        return Proof(False, f"a packet of {mtu + 1} B went {' and '.join(ways)}, over the mtu of {mtu}")
    return Proof(True, f"no packet passes over the mtu of {mtu}")


def _takes(prober: Prober, lane: Lane, way: Way, ip_bytes: int) -> bool:
    try:
        prober.send(0, lane, way, 1, ETHERNET_BYTES + ip_bytes)
    except OSError as error:
        if error.errno != errno.EMSGSIZE:
            raise
        return False
    return True
