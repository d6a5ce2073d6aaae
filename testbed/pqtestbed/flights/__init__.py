"""Models that play a suite's recorded flights through a transport, packet by packet and without loss."""

from pqtestbed.flights.model import FlightModel
from pqtestbed.flights.quic import QuicModel
from pqtestbed.flights.tls import TlsModel
from pqtestbed.model import Cell
from pqtestbed.store.manifest import Flights

__all__ = ["FlightModel", "model_of"]

# A protocol that has none is measured all the same, and its differences are given no cause.
MODELS: dict[str, type[FlightModel]] = {"tls": TlsModel, "quic": QuicModel}


def model_of(cell: Cell, flights: Flights | None) -> FlightModel | None:
    if not flights or cell.protocol not in MODELS:
        return None
    model = MODELS[cell.protocol](cell, flights)
    return model if model.applies() else None
