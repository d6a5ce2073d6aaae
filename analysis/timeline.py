"""A packet-level model of a loss-free connection, which says where its time goes."""

import math

# IPv4 and TCP headers, with the timestamp option.
_HEADER_BYTES = 52


def packets(flight_bytes: int, mtu: int) -> int:
    return math.ceil(flight_bytes / (mtu - _HEADER_BYTES))
