"""Whether either end's TCP or UDP has run short of anything, often enough to matter."""

from collections.abc import Mapping

from pqtestbed.netns.checks.loss import HARMLESS_SHARE
from pqtestbed.netns.namespaces.handles import NetNamespace
from pqtestbed.store.manifest import Check

# Counters of /proc/net/netstat that move only when the stack runs out of something.
_TCP_SHORTAGES = {
    "ListenOverflows": "connections found the listen queue full",
    "TCPReqQFullDrop": "SYNs found the SYN queue full",
    "SyncookiesSent": "SYN cookies were sent",
    "TCPTimeWaitOverflow": "connections skipped TIME_WAIT",
    "TCPAbortOnMemory": "connections were reset for want of memory or of room for orphans",
    "TCPBacklogDrop": "packets found a socket's backlog full",
}
# And those of /proc/net/snmp.
_UDP_SHORTAGES = {
    "RcvbufErrors": "datagrams found a receive buffer full",
    "SndbufErrors": "datagrams found a send buffer full",
}


def check_tcp_stack(client: NetNamespace, server: NetNamespace) -> Check:
    connections = _read_counters(client, "/proc/net/snmp", "Tcp:")["ActiveOpens"]
    counters = {end.name: _read_counters(end, "/proc/net/netstat", "TcpExt:") for end in (client, server)}
    all_well = "no listen overflow, SYN cookie, TIME_WAIT overflow or shortage of memory"
    remedy = "start fewer connections a second, or give a server of your own a longer listen backlog"
    return _judge("TCP stacks", counters, _TCP_SHORTAGES, connections, all_well, remedy)


def check_udp_sockets(client: NetNamespace, server: NetNamespace, connections: int) -> Check:
    counters = {end.name: _read_counters(end, "/proc/net/snmp", "Udp:") for end in (client, server)}
    remedy = (
        "allow larger buffers with: sudo sysctl net.core.rmem_max=8388608 net.core.wmem_max=8388608; "
        "stock nginx takes rmem_default and wmem_default"
    )
    return _judge(
        "UDP sockets", counters, _UDP_SHORTAGES, connections, "no socket dropped a datagram", remedy
    )


def _judge(
    subject: str,
    counters: Mapping[str, Mapping[str, int]],
    shortages: Mapping[str, str],
    connections: int,
    all_well: str,
    remedy: str,
) -> Check:
    counts = {(end, name): own[name] for end, own in counters.items() for name in shortages}
    passed = sum(counts.values()) <= HARMLESS_SHARE * connections
    faults = "; ".join(f"{end}: {count} {shortages[name]}" for (end, name), count in counts.items() if count)
    verdict = "too few to move a percentile" if passed else remedy
    detail = f"{faults}, in {connections:,} connections: {verdict}" if faults else all_well
    figures: dict[str, float] = {"connections": connections}
    figures |= {f"{end}_{name}": count for (end, name), count in counts.items()}
    return Check(kind="link", subject=subject, passed=passed, detail=detail, cells=[], figures=figures)


def _read_counters(namespace: NetNamespace, path: str, table: str) -> dict[str, int]:
    names, values = (line.split()[1:] for line in namespace.read(path).splitlines() if line.startswith(table))
    return dict(zip(names, map(int, values), strict=True))
