"""TLS over the TCP model: how OpenSSL and nginx hand each flight to their socket."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from pqtestbed.flights.model import FlightModel
from pqtestbed.flights.tcp import TcpConnection, Turn, Writer, new_receiver
from pqtestbed.flights.timeline import Played, Side
from pqtestbed.model import NS_PER_MS, Cell, Suite, Tcp
from pqtestbed.store.manifest import Flights

_Item = TypeVar("_Item")

_LARGEST_INITCWND = 1000
_RECORD_OVERHEAD, _LARGEST_PLAINTEXT = 22, 16384
# OpenSSL writes a handshake's records through a buffer of this size.
_BUFFER_BYTES = 4096
# Whole records, less the key share, the signature or the hash in them.
_SERVER_HELLO, _CERTIFICATE_VERIFY, _FINISHED = 95, 30, 26
_CHANGE_CIPHER_SPEC, _ENCRYPTED_EXTENSIONS, _CERTIFICATE_REQUEST = 6, 32, 37


class TlsModel(FlightModel):
    def play(self, slowdown: Mapping[Side, float] | None = None) -> Played:
        played = self._play(self.cell.tcp, _turns(self.cell, self.recording, slowdown or {}))
        return played._replace(departures=_swap_if_early(self.cell, list(played.departures)))

    def window_binds(self) -> bool:
        """Whether a larger initial window gains nothing, and would if it weren't for the receive window."""
        link, tcp, turns = self.cell.link, self.cell.tcp, _turns(self.cell, self.recording, {})
        margin_ms = link.rtt_ns / NS_PER_MS / 10
        if not margin_ms or sum(sum(turn.pieces) for turn in turns) <= new_receiver(link, tcp).window:
            return False
        wide = replace(tcp, initcwnd=_LARGEST_INITCWND, initcwnd_client=None, initcwnd_server=None)
        limit_ms = sum(self._play(tcp, turns).end) - margin_ms
        return (
            sum(self._play(wide, turns).end)
            > limit_ms
            > sum(self._play(wide, turns, receive_window=False).end)
        )

    def _play(self, tcp: Tcp, turns: Sequence[Turn], receive_window: bool = True) -> Played:
        """Until the client has written its Finished or, for a fetch, has the last byte. With 0-RTT, both."""
        until_ready = self.cell.workload.kind == "handshake" or self.cell.suite.early_data
        link, backup_after_ns = self.cell.link, self.cell.backup_after_ns
        first = TcpConnection(link, tcp, turns, receive_window)
        if backup_after_ns:
            handshake = [] if self.cell.suite.early_data else turns[: self.recording["handshake_flights"]]
            second = TcpConnection(link, tcp, handshake, receive_window, beside=first)
            second.back_up(first, backup_after_ns / NS_PER_MS)
        return first.play(until_ready)


def _turns(cell: Cell, recording: Flights, slowdown: Mapping[Side, float]) -> list[Turn]:
    """A flight that was recorded without its writes gets those that its size and its suite imply."""
    flights, handshake = recording["flights"], recording["handshake_flights"]
    found = []
    for number, flight in enumerate(flights[:handshake] if cell.workload.kind == "handshake" else flights):
        if "writes" in flight:
            pieces = flight["writes"]
        elif number < handshake:
            pieces = _handshake_records(cell.suite, flight["bytes"], handshake - number)
        else:
            pieces = _records(flight["bytes"])
        # The buffer leaves its own writes as they are, until a full socket cuts one.
        is_buffered = "writes" not in flight or all(size >= _BUFFER_BYTES for size in pieces[:-1])
        writer = _buffered if number < handshake and is_buffered else _direct
        compute_ms = flight["compute_ms"] * slowdown.get(flight["sender"], 1.0)
        found.append(Turn(flight["sender"], compute_ms, pieces, partial(writer, pieces)))
    return _swap_if_early(cell, found)


def _swap_if_early(cell: Cell, flights: list[_Item]) -> list[_Item]:
    """With 0-RTT, the page is sent before the client's Finished, and recorded after it."""
    return [*flights[:2], flights[3], flights[2]] if cell.suite.early_data and len(flights) == 4 else flights


def _records(size: int, overhead: int = _RECORD_OVERHEAD) -> list[int]:
    whole = _LARGEST_PLAINTEXT + overhead
    return [min(whole, size - start) for start in range(0, size, whole)]


def _message(size: int) -> list[int]:
    """The records of one encrypted message, which would take `size` bytes in a single one."""
    return _records(size + (size - _RECORD_OVERHEAD - 1) // _LARGEST_PLAINTEXT * _RECORD_OVERHEAD)


def _handshake_records(suite: Suite, size: int, from_end: int) -> list[int]:
    """The last flight is the client's Finished, the one before it the server's, and any others are hellos."""
    chain = suite.chain if from_end == 2 else suite.client_chain
    if from_end > 2 or (from_end == 1 and (suite.resume or not chain)):
        return _hello(size)
    head = [] if suite.hello_retry else [_CHANGE_CIPHER_SPEC]
    if from_end == 2:
        kex = suite.find(suite.kex)
        share = kex.output_bytes if kex else 0
        fragments = (_SERVER_HELLO + share - 6) // _LARGEST_PLAINTEXT
        head = [*_hello(_SERVER_HELLO + share + 5 * fragments), *head, _ENCRYPTED_EXTENSIONS]
        if suite.client_chain:
            head.append(_CERTIFICATE_REQUEST)
    leaf = None if suite.resume else suite.find(chain[-1])
    tail = _message(_CERTIFICATE_VERIFY + leaf.output_bytes) if leaf else []
    tail.append(_FINISHED + (48 if suite.cipher.endswith("384") else 32))
    certificates = size - sum(head) - sum(tail)
    return [*head, *_records(certificates), *tail] if certificates >= 0 else _hello(size)


def _hello(size: int) -> list[int]:
    """These records are in the clear, with a header of five bytes."""
    return _records(size, overhead=5)


def _direct(writes: Sequence[int]) -> Writer:
    for left in writes:
        while left:
            left -= yield left


def _buffered(records: Sequence[int]) -> Writer:
    """As buffer_write in OpenSSL's bf_buff.c."""
    held = 0
    for left in records:
        if held and held + left > _BUFFER_BYTES:
            left -= _BUFFER_BYTES - held
            yield from _direct([_BUFFER_BYTES])
            held = 0
        while not held and left > _BUFFER_BYTES:
            left -= yield left
        held += left
    yield from _direct([held])
