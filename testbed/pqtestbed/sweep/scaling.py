"""How much longer a side of a cell computes than this machine does."""

from pqtestbed.clients.base import Scaling
from pqtestbed.clients.primitives.device import Side, device_model
from pqtestbed.model import Cell
from pqtestbed.model.cell import MODES
from pqtestbed.protocols.workspace import Workspace


def scaling_of(cell: Cell, side: Side, workspace: Workspace) -> Scaling:
    """Raises an UnsupportedError if a live side would have to be quicker than it is."""
    cpu = cell.client if side == "client" else cell.server
    if cpu.device is None:
        return Scaling(cpu.slowdown)
    is_live = MODES[cell.mode].computes
    return device_model(workspace.toolchain, cpu.device, cell.suite, side, workspace.providers, is_live)
