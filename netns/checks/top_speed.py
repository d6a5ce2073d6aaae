"""Measuring how fast this machine can move one TCP connection's packets over a link."""

import contextlib
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from pqtestbed.errors import HostError
from pqtestbed.model import NS_PER_S, Link, Tcp
from pqtestbed.netns.lanes import ETHERNET_HEADER_BYTES, TCP_IP_HEADER_BYTES, Lane
from pqtestbed.netns.namespaces.handles import Namespace

# Enough delay that a back end times each packet, as on a real lane, and too little for a window to bind.
_RTT_NS = 200_000
_PACKETS = 2000
_TIMEOUT_S = 60


def free_path(link: Link) -> tuple[Link, Tcp]:
    """One whose packets cost the machine what the link's do, and which only the machine holds back."""
    return Link(rtt_ns=_RTT_NS, mtu=link.mtu, loss_unit=link.loss_unit), Tcp(initcwnd=100)


@contextlib.contextmanager
def transfer_timer(client: Namespace, server: Namespace, lane: Lane) -> Iterator[Callable[[], float]]:
    """Gives a function that times one transfer, in bits a second with their headers."""
    data = bytes(_PACKETS * (lane.link.mtu - TCP_IP_HEADER_BYTES))
    bits = 8 * _PACKETS * (lane.link.mtu + ETHERNET_HEADER_BYTES)
    room = bytearray(1 << 16)

    def measure() -> float:
        started_ns, left = time.monotonic_ns(), len(data)
        sending = pool.submit(sender.sendall, data)
        while left and (count := receiver.recv_into(room)):
            left -= count
        took_ns = time.monotonic_ns() - started_ns
        sending.result()
        return bits * NS_PER_S / (took_ns - _RTT_NS // 2)

    try:
        with (
            ThreadPoolExecutor(1) as pool,
            server.open_socket(socket.AF_INET, socket.SOCK_STREAM) as listener,
            client.open_socket(socket.AF_INET, socket.SOCK_STREAM) as receiver,
        ):
            listener.bind((lane.server_address, 0))
            listener.listen()
            listener.settimeout(_TIMEOUT_S)
            receiver.settimeout(_TIMEOUT_S)
            receiver.connect(listener.getsockname())
            with listener.accept()[0] as sender:
                sender.settimeout(_TIMEOUT_S)
                sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # The first transfer opens the windows.
                measure()
                yield measure
    except OSError as error:
        raise HostError(f"could not measure the link's top speed: {error}; run again") from None
