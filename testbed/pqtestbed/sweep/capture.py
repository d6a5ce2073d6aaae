"""Saves one loss-free connection of each suite as a pcap file, with its key log, for Wireshark."""

import re
import socket
import struct
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from pqtestbed.clients.timer import Request, Timer
from pqtestbed.errors import HostError
from pqtestbed.model import Backend, Cell, Experiment, content_id
from pqtestbed.netns import Network, choose_backend
from pqtestbed.server import Nginx, Site
from pqtestbed.store.files import write_atomically
from pqtestbed.store.manifest import read_manifest
from pqtestbed.sweep.dispatcher import Dispatcher
from pqtestbed.sweep.job import RequestedBackend, group_by
from pqtestbed.sweep.recording import PREFLIGHT_TIMEOUT_NS, Exchange
from pqtestbed.sweep.workshop import Workshop

# Wireshark takes this port for TLS without being told.
_PORT = 443
_SNAP_BYTES = 262144
_NANOSECOND_PCAP, _RAW_IP = 0xA1B23C4D, 101
_SO_TIMESTAMPNS, _SOL_PACKET, _PACKET_STATISTICS = 35, 263, 6
_EVERY_PROTOCOL = 3
_TIMESPEC = struct.Struct("ll")


def capture_suites(experiment: Experiment, run_dir: Path, requested: RequestedBackend) -> None:
    entries = read_manifest(run_dir)["cells"]
    working = [cell for cell in experiment.cells if "recording" in entries[cell.id]]
    cells = [same[0] for same in group_by(working, lambda cell: content_id(cell.suite)).values()]
    backend, _ = choose_backend(requested, {cell.link for cell in experiment.cells})
    with Workshop(cells, experiment.providers) as workshop:
        for cell in cells:
            name = f"{re.sub(r'[^A-Za-z0-9_+-]+', '_', cell.suite.label)[:100]}-{content_id(cell.suite)}"
            packets, keys = _capture(cell, workshop, backend)
            write_atomically(run_dir / "pcap" / f"{name}.pcap", packets)
            write_atomically(run_dir / "pcap" / f"{name}.keylog", keys)
    print(f"captures and key logs: {run_dir / 'pcap'}", file=sys.stderr)


def _capture(cell: Cell, workshop: Workshop, backend: Backend) -> tuple[bytes, bytes]:
    link = replace(cell.link, loss_up_pct=0, loss_down_pct=0, burst_ns=0, corrupt_pct=0, loss_unit="packet")
    suite, page_bytes = Exchange.of(cell)
    keylog = workshop.new_folder() / "keys"
    with (
        Network(workshop.toolchain, [(link, cell.tcp)], backend, 0) as network,
        Nginx(
            workshop.toolchain,
            [Site(suite, workshop.credentials(suite), _PORT)],
            workshop.new_folder(),
            page_sizes=[page_bytes or 0],
            providers=workshop.providers,
            wrap=network.server.wrap,
        ),
        Timer(workshop.toolchain, workshop.client_environment(), network.client.wrap) as timer,
    ):
        dispatcher, address = Dispatcher([timer]), network.lanes[0].server_address
        number = dispatcher.add_suite(replace(workshop.suite_options(suite), keylog_file=keylog))
        request = Request("L", number, _PORT, PREFLIGHT_TIMEOUT_NS, page_bytes)
        # Once unseen, which loads the code and gets any ticket.
        dispatcher.connect(address, request._replace(kind="T" if suite.resume else "L", page_bytes=None))
        keylog.write_bytes(b"")
        with _open_tap(network) as tap, ThreadPoolExecutor(1) as pool:
            connection = pool.submit(dispatcher.connect, address, request)
            packets = _read_packets(tap, connection.done)
        if (row := connection.result()).outcome != "ok":
            raise HostError(f"could not capture {suite.label}: {row.failure}")
    return packets, keylog.read_bytes()


def _open_tap(network: Network) -> socket.socket:
    tap = network.client.open_socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_EVERY_PROTOCOL))
    tap.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
    tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 26)
    tap.settimeout(0.1)
    return tap


def _read_packets(tap: socket.socket, is_over: Callable[[], bool]) -> bytes:
    records = [struct.pack("IHHiIII", _NANOSECOND_PCAP, 2, 4, 0, 0, _SNAP_BYTES, _RAW_IP)]
    while True:
        try:
            packet, stamps, _, _ = tap.recvmsg(_SNAP_BYTES, socket.CMSG_SPACE(_TIMESPEC.size))
        except TimeoutError:
            if is_over():
                break
        else:
            records.append(
                struct.pack("IIII", *_TIMESPEC.unpack(stamps[0][2]), len(packet), len(packet)) + packet
            )
    _, dropped = struct.unpack("II", tap.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))
    if dropped:
        print(
            f"the capture misses {dropped:,} packets that came too fast; give the link a rate",
            file=sys.stderr,
        )
    return b"".join(records)
