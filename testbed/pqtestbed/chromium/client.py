"""Chromium as a `Client`: s_timer's driver (s_timer/command/chromium.c), with a pilot beside it."""

import base64
import contextlib
import hashlib
import json
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from pqtestbed.chromium.installation import find_chromium
from pqtestbed.chromium.judging import Expected
from pqtestbed.chromium.page_plan import write_plan
from pqtestbed.clients.base import Attempt, Closed, Request, Sample, Settings
from pqtestbed.clients.line_protocol import LineClient
from pqtestbed.model import NS_PER_MS, NS_PER_S, Exchange
from pqtestbed.model.chromium import KEY_SHARES
from pqtestbed.pages import waterfall
from pqtestbed.protocols.workspace import Workspace
from pqtestbed.servers.base import Endpoint
from pqtestbed.system import process

_PILOT = "Chromium's pilot"
# Chromium tells of a handshake only with the answer to a request, which may come well after the timeout.
# And a page's time begins only once its browser has started, and ends before its last requests may.
_ANSWER_NS = 10 * NS_PER_S


def chromium_request(workspace: Workspace, exchange: Exchange, endpoint: Endpoint) -> Request:
    suite = exchange.suite
    kex, leaf = suite.find(suite.kex), suite.find(suite.chain[-1])
    assert kex and leaf and leaf.code_point and endpoint.chain
    expected = Expected(
        is_udp=exchange.stack.transport.is_udp,
        group=kex.name,
        signature=leaf.code_point,
        cipher=suite.cipher,
        hello_retry=kex.name not in KEY_SHARES,
    )
    fields = {"expected": json.dumps(expected), "pin": _pin(endpoint.chain)}
    if page := exchange.har:
        pins = list(map(_pin, (endpoint.chain, *endpoint.origin_chains[: page.origins])))
        fields["page"] = str(write_plan(page, pins, workspace.new_folder()))
    return Request("chromium", Settings("chromium", fields), endpoint.port)


def _pin(chain: Path) -> str:
    key = x509.load_pem_x509_certificate(chain.read_bytes()).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    return base64.b64encode(digest).decode()


class ChromiumClient(LineClient):
    """It reaches only these `addresses`, and by QUIC alone or by TCP alone.

    The last must be of a quick lane without loss, on which a page's browser warms up.
    """

    def __init__(
        self, workspace: Workspace, place: process.Place, addresses: Sequence[str], is_udp: bool
    ) -> None:
        assert place.namespace
        folder = workspace.new_folder()
        plan = {"program": str(find_chromium()), "addresses": list(addresses), "is_udp": is_udp}
        (folder / "plan.json").write_text(json.dumps(plan))
        self._pins: set[object] = set()
        self._timeouts_ns: dict[int, int] = {}
        self._breakdowns: Counter[str] = Counter()
        with (
            contextlib.ExitStack() as undo,
            place.namespace.open_socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
            place.namespace.open_socket(socket.AF_PACKET, socket.SOCK_DGRAM) as tap,
        ):
            # The kernel picks an abstract name, which no other namespace can reach.
            listener.bind("")
            listener.listen(socket.SOMAXCONN)
            self._own_fields = {"tap": tap.fileno(), "pilot": listener.getsockname()[1:].decode()}
            self._pilot = undo.enter_context(
                process.Helper(
                    [sys.executable, "-P", "-m", "pqtestbed.chromium.pilot", folder, str(listener.fileno())],
                    place,
                    has_channel=True,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[listener.fileno()],
                )
            )
            argv = [str(workspace.toolchain.program("s_timer")), "--driven"]
            super().__init__(argv, workspace.client_environment(), place, inherited=[tap.fileno()])
            undo.pop_all()

    def __exit__(self, error_type: object, *_: object) -> None:
        # Its controls fail with it, which voids these attempts, so no summary would tell of them.
        for detail, count in self._breakdowns.items():
            print(f"note: {count:,} attempt(s) failed, controls included: {detail}", file=sys.stderr)
        with self._pilot:
            super().__exit__(error_type)

    def define(self, settings: Settings) -> None:
        """A new key starts the browser anew, so define all before the first attempt."""
        if (pin := settings.fields["pin"]) not in self._pins:
            self._pins.add(pin)
            with contextlib.suppress(ConnectionError):
                self._pilot.channel.send(str(pin).encode())
                if self._pilot.channel.recv(1):
                    return super().define(settings)
            raise self._pilot.failure(_PILOT)
        return super().define(settings)

    def start(self, attempt: Attempt) -> None:
        if attempt.page_bytes is None or "page" in attempt.request.settings.fields:
            self._timeouts_ns[attempt.id] = attempt.timeout_ns
            attempt = attempt._replace(timeout_ns=attempt.timeout_ns + _ANSWER_NS)
        super().start(attempt)

    def abandon(self, scheduled_by_ns: int) -> None:
        """It can't: one that still runs may have ended its handshake long ago."""

    def read(self) -> list[Sample | Closed]:
        self._pilot.live_pid(_PILOT)
        reports = super().read()
        self._breakdowns.update(
            each.detail for each in reports if isinstance(each, Sample) and each.outcome == "command_error"
        )
        return [
            self._within_timeout(_with_page(each)) if isinstance(each, Sample) else each for each in reports
        ]

    def cpu_seconds(self) -> float:
        browser = process.tree(self._pilot.live_pid(_PILOT))
        return super().cpu_seconds() + sum(map(process.cpu_seconds_with_children, browser))

    def _fields(self, settings: Settings) -> Mapping[str, object]:
        return {**settings.fields, **self._own_fields}

    def _within_timeout(self, sample: Sample) -> Sample:
        if (timeout_ns := self._timeouts_ns.pop(sample.id, None)) is None:
            return sample
        deadline_ns = sample.started_ns + timeout_ns
        if sample.finished_ns <= deadline_ns:
            return sample
        marks = "tcp_ns", "handshake_ns", "first_byte_ns", "first_paint_ns", "total_ns"
        late: dict[str, Any] = {name: 0 for name in marks if getattr(sample, name) > deadline_ns}
        return sample._replace(outcome="timeout", finished_ns=deadline_ns, waterfall="", **late)


def _with_page(sample: Sample) -> Sample:
    if not sample.page:
        return sample
    paint_ns, rows = json.loads(sample.page)
    bars = [waterfall.Bar(*row).later_by((paint_ns - sample.started_ns) / NS_PER_MS) for row in rows]
    return sample._replace(
        page="", first_paint_ns=paint_ns, waterfall=waterfall.to_text(bars) if bars else ""
    )
