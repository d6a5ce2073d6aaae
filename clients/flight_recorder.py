"""Has flight_recorder.c preloaded into a program, and reads what it notes."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_LIBRARY = "flight_recorder.so"
# Counted in polls, not by the clock, which leaps in a VM with virtual time.
_POLLS, _POLL_S = 5000, 0.001


@dataclass(frozen=True)
class FlightRecorder:
    prefix: Path
    log: Path

    @property
    def environment(self) -> dict[str, str]:
        # By way of the search path, because LD_PRELOAD would split a path at its spaces.
        return {
            "LD_PRELOAD": _LIBRARY,
            "LD_LIBRARY_PATH": str(self.prefix / "lib"),
            "PQTESTBED_FLIGHTS": str(self.log),
        }

    def is_loaded_in(self, pid: int) -> bool:
        """A program that is linked statically ignores it."""
        return _LIBRARY.encode() in Path(f"/proc/{pid}/maps").read_bytes()

    def clear(self) -> None:
        self.log.write_text("")

    def line(self, client_port: str = "") -> str | None:
        """Of that connection, or of any. A server writes it on closing, perhaps just after the client."""
        return next((lines[0] for lines in self.poll(client_port) if lines), None)

    def poll(self, client_port: str = "") -> Iterator[list[str]]:
        """The lines that there are so far, again and again for some seconds."""
        for _ in range(_POLLS):
            lines = self.log.read_text().splitlines(keepends=True)
            yield [
                line for line in lines if line.endswith("\n") and client_port in ("", line.partition(" ")[0])
            ]
            time.sleep(_POLL_S)
