"""Drives one s_timer process. The protocol is described in s_timer/driven.h."""

import contextlib
import fcntl
import os
import select
import subprocess
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn, Self

from pqtestbed import process
from pqtestbed.errors import HostError, InputError
from pqtestbed.toolchain import Toolchain

# Live, ticket, ballast or replay: see attempt_kind in s_timer/attempt.h.
Kind = Literal["L", "T", "B", "R"]

_PIPE_BYTES = 1 << 20


@dataclass(frozen=True)
class SuiteOptions:
    """What the client offers and expects. The order is that of suite_options in s_timer/driven.c."""

    groups: str
    sigalgs: str
    cipher: str
    server_name: str
    ca_file: Path
    client_chain_file: Path | None = None
    client_key_file: Path | None = None
    client_sigalgs: str = ""
    keylog_file: Path | None = None
    expected_chain_file: Path | None = None
    expected_group_name: str = ""
    expected_group: int = 0
    expected_sigalg: int = 0
    expect_hello_retry: bool = False
    resume: bool = False


class Request(NamedTuple):
    """What an attempt does. `number` is that of a suite or, in replay, of a script."""

    kind: Kind
    number: int
    port: int
    timeout_ns: int
    page_bytes: int | None = None


class Row(NamedTuple):
    """One attempt. Times are instants of the monotonic clock, and 0 where it did not get that far."""

    id: int
    outcome: str
    scheduled_ns: int
    started_ns: int
    tcp_ns: int
    handshake_ns: int
    first_byte_ns: int
    total_ns: int
    hello_retry: int
    resumed: int
    bytes_sent: int
    bytes_received: int
    first_byte_offset: int
    segments_sent: int
    group: str
    detail: str

    @property
    def duration_ns(self) -> float:
        """A failure is slower than any success."""
        return self.total_ns - self.started_ns if self.outcome == "ok" else float("inf")

    @property
    def failure(self) -> str:
        return f"{self.outcome} ({self.detail})" if self.detail else self.outcome


class Closed(NamedTuple):
    id: int


class Timer:
    def __init__(
        self,
        toolchain: Toolchain,
        environment: Mapping[str, str],
        wrap: Callable[[Sequence[str]], list[str]] = list,
        cpus: Collection[int] | None = None,
    ) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            wrap([str(toolchain.program("s_timer")), "--driven"]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=environment,
            start_new_session=True,
        )
        assert self._child.stdin and self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout.fileno()
        os.set_blocking(self._output, False)
        with contextlib.suppress(PermissionError):
            fcntl.fcntl(self._output, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        process.favour(self._child.pid)
        if cpus:
            os.sched_setaffinity(self._child.pid, cpus)
        self._commands: list[str] = []
        self._unread = ""
        self._suites = self._scripts = self._rows = self._syncs_awaited = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self._check_trailer()
        finally:
            process.stop(self._child)
            self._errors.close()

    def fileno(self) -> int:
        return self._output

    def cpu_seconds(self) -> float:
        return process.cpu_seconds(self._child.pid)

    def add_suite(self, options: SuiteOptions) -> int:
        self._command("suite", *astuple(options))
        self._suites += 1
        return self._suites - 1

    def add_script(self, steps: str) -> int:
        self._command("script", steps)
        self._scripts += 1
        return self._scripts - 1

    def listen(self, address: str, port: int) -> None:
        self._command("listen", address, port)

    def start(self, attempt: int, start_ns: int, address: str, request: Request, report_close: bool) -> None:
        kind, number, port, timeout_ns, page_bytes = request
        self._commands.append(
            f"attempt\t{attempt}\t{start_ns}\t{kind}\t{number}\t{address}\t{port}"
            f"\t{-1 if page_bytes is None else page_bytes}\t{timeout_ns}\t{report_close:d}\n"
        )

    def flush(self) -> None:
        commands, self._commands = self._commands, []
        try:
            self._input.write(os.fsencode("".join(commands)))
            self._input.flush()
        except BrokenPipeError:
            self._died()

    def sync(self) -> None:
        """Wait until it has obeyed every command. No attempt may be open."""
        self._command("sync")
        self._syncs_awaited += 1
        self.flush()
        while self._syncs_awaited:
            select.select([self], [], [])
            self.read()

    def read(self) -> list[Row | Closed]:
        """What it has reported since the last call."""
        try:
            chunk = os.read(self._output, _PIPE_BYTES)
        except BlockingIOError:
            return []
        if not chunk:
            self._died()
        *lines, self._unread = (self._unread + chunk.decode()).split("\n")
        reports: list[Row | Closed] = []
        for line in lines:
            kind, *fields = line.split("\t")
            if kind == "row":
                reports.append(Row._make((int(fields[0]), fields[1], *map(int, fields[2:-2]), *fields[-2:])))
                self._rows += 1
            elif kind == "closed":
                reports.append(Closed(int(fields[0])))
            else:
                self._syncs_awaited -= 1
        return reports

    def _command(self, *fields: object) -> None:
        texts = ["" if f is None else str(int(f) if isinstance(f, bool) else f) for f in fields]
        for text in texts:
            if "\t" in text or "\n" in text:
                raise InputError(f"{text!r}: s_timer can't take a name with a tab or a line break; rename it")
        self._commands.append("\t".join(texts) + "\n")

    def _check_trailer(self) -> None:
        os.set_blocking(self._output, True)
        rest = (self._unread + self._child.communicate()[0].decode()).splitlines()
        rows = self._rows + sum(line.startswith("row\t") for line in rest)
        if rest[-1:] != [f"end\t{rows}"]:
            self._died()

    def _died(self) -> NoReturn:
        status = self._child.wait()
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip()
        raise HostError(f"s_timer ended before its work was done, with status {status}. {said}".strip())
