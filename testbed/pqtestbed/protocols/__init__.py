"""The programs that speak each protocol. base.py says what a protocol must do."""

from collections.abc import Sequence

from pqtestbed import toolchain
from pqtestbed.model import Cell, Stack
from pqtestbed.protocols.base import Protocol
from pqtestbed.protocols.quic import QuicProtocol
from pqtestbed.protocols.tls import TlsProtocol
from pqtestbed.protocols.workspace import Workspace

PROTOCOLS: dict[str, type[Protocol]] = {"tls": TlsProtocol, "quic": QuicProtocol}


def protocol_for(stack: Stack) -> Protocol:
    return PROTOCOLS[stack.protocol](stack)


def open_workspace(cells: Sequence[Cell], providers: Sequence[str], *, compresses: bool = False) -> Workspace:
    """With a toolchain that has what these cells need.

    `compresses` if other cells of their run do, since all must have the same libssl.
    """
    suites = dict.fromkeys(cell.exchange.tls_suite for cell in cells)
    names = {name for suite in suites for name in suite.algorithms}
    modelled = [algorithm for suite in suites for algorithm in suite.modelled]
    compresses |= any(suite.compression != "none" for suite in suites)
    quic = any(PROTOCOLS[cell.protocol].needs_quic_stack for cell in cells)
    stock_nginx = any(cell.stack.is_stock for cell in cells)
    built = toolchain.ensure(
        sorted(names), modelled, compresses=compresses, quic=quic, stock_nginx=stock_nginx
    )
    return Workspace(built, providers)


def patches_in(cell: Cell, built: toolchain.Toolchain) -> tuple[str, ...]:
    """The names of those in the programs at its two ends."""
    stack = cell.stack
    is_quic = PROTOCOLS[stack.protocol].needs_quic_stack
    has_our_client, has_our_server = stack.client.program.is_ours, cell.has_our_server
    is_used = {
        "libssl": has_our_client
        or has_our_server
        or "openssl" in (stack.client.package, stack.server.package),
        "ngtcp2": is_quic and has_our_client,
        "nginx": is_quic and has_our_server and not stack.is_stock,
    }
    return tuple(name for name in built.patches if is_used[name.partition("-")[0]])
