"""The sending half of a Linux TCP socket with TCP_NODELAY, in slow start. It has no clock.

Comments name the kernel's functions. Sizes of its structures are those of x86-64.
"""

from collections import deque

# What a buffer takes of a socket's memory beside its data: an sk_buff, and the smallest head.
SK_BUFF_BYTES, SMALL_HEAD_BYTES = 256, 576
# The headers' room and the shared info, which tcp_sndbuf_expand adds to a segment.
_SEGMENT_EXTRA_BYTES = 256 + 320
_LARGEST_BUFFER_BYTES = 4 << 20


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class Sender:
    def __init__(self, mss: int, initcwnd: int, peer_window: float) -> None:
        self._mss, self._cwnd = mss, initcwnd
        self._window_end = peer_window
        self._unsent: deque[int] = deque()
        self._unacknowledged_ends: deque[int] = deque()
        self._written = self._sent = self._acknowledged = self._most_in_flight = self._buffer_bytes = 0
        self._expand_buffer()

    def write(self, size: int) -> int:
        """Give how many bytes the socket takes (tcp_sendmsg)."""
        before = self._written
        while left := before + size - self._written:
            # Only a segment that still waits can be filled up. One that has left stays short.
            if not self._unsent or self._unsent[-1] == self._mss:
                if self._queued_bytes >= self._buffer_bytes:
                    break
                self._unsent.append(0)
            taken = min(left, self._mss - self._unsent[-1])
            self._unsent[-1] += taken
            self._written += taken
        return self._written - before

    def push(self) -> list[int]:
        """The segments that both windows let out now (tcp_write_xmit)."""
        segments = []
        while self._unsent and self._has_cwnd and self._sent + self._unsent[0] <= self._window_end:
            segments.append(self._unsent.popleft())
            self._sent += segments[-1]
            self._unacknowledged_ends.append(self._sent)
        self._most_in_flight = max(self._most_in_flight, len(self._unacknowledged_ends))
        return segments

    def acknowledge(self, until: int, window: float) -> None:
        self._acknowledged, self._window_end = until, until + window
        # The window grows only while at least half of it is in use (tcp_is_cwnd_limited).
        grows = self._cwnd < 2 * self._most_in_flight
        while self._unacknowledged_ends and self._unacknowledged_ends[0] <= until:
            self._unacknowledged_ends.popleft()
            self._cwnd += grows

    def wakes_writer(self) -> bool:
        """Ask after each acknowledgement, while a writer waits for room (tcp_new_space)."""
        if self._has_cwnd:
            self._expand_buffer()
        return 3 * self._queued_bytes <= 2 * self._buffer_bytes

    @property
    def waits_for_receiver(self) -> bool:
        """Ask after `push`."""
        return bool(self._unsent) and self._has_cwnd

    @property
    def _has_cwnd(self) -> bool:
        return len(self._unacknowledged_ends) < self._cwnd

    @property
    def _queued_bytes(self) -> int:
        segments = len(self._unsent) + len(self._unacknowledged_ends)
        return self._written - self._acknowledged + segments * (SK_BUFF_BYTES + SMALL_HEAD_BYTES)

    def _expand_buffer(self) -> None:
        """To two windows (tcp_sndbuf_expand)."""
        each = power_of_two(self._mss + _SEGMENT_EXTRA_BYTES) + SK_BUFF_BYTES
        self._buffer_bytes = min(2 * max(self._cwnd, 10) * each, _LARGEST_BUFFER_BYTES)
