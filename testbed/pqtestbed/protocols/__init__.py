"""All that knows a transport or a handshake. base.py says what a protocol must do."""

from collections.abc import Iterable, Sequence

from pqtestbed import toolchain
from pqtestbed.model import Cell, Stack
from pqtestbed.protocols.base import Protocol
from pqtestbed.protocols.quic import Quic
from pqtestbed.protocols.tls import Tls
from pqtestbed.workspace import Workspace

PROTOCOLS: dict[str, type[Protocol]] = {"tls": Tls, "quic": Quic}


def protocol_for(stack: Stack) -> Protocol:
    return PROTOCOLS[stack.protocol](stack)


def protocol_of(cell: Cell) -> Protocol:
    return protocol_for(cell.stack)


def open_workspace(cells: Iterable[Cell], providers: Sequence[str], *, compresses: bool = False) -> Workspace:
    """With a toolchain that has what these cells need. Nothing is built for one that is refused.

    `compresses` if other cells of their run do, since all must have the same libssl.
    """
    working = [cell for cell in cells if not protocol_of(cell).refusal(cell)]
    suites = dict.fromkeys(cell.exchange.tls_suite for cell in working)
    names = {name for suite in suites for name in suite.algorithms}
    modelled = [algorithm for suite in suites for algorithm in suite.modelled]
    compresses |= any(suite.compression != "none" for suite in suites)
    quic = any(cell.is_quic for cell in working)
    return Workspace(toolchain.ensure(sorted(names), modelled, compresses=compresses, quic=quic), providers)
