"""nginx, serving each suite on a port of its own."""

import functools
import math
import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from pqtestbed import server_config
from pqtestbed.algorithms import openssl_names
from pqtestbed.certificates.openssl import Openssl
from pqtestbed.errors import HostError, InputError, UnsupportedError
from pqtestbed.model import Cell, Quic, limits
from pqtestbed.pages.stand_in import origin_name
from pqtestbed.servers.base import Endpoint, Server, ServerOptions, Site, SiteError, write_pages
from pqtestbed.servers.worker import Worker, descriptor_limit
from pqtestbed.system import process
from pqtestbed.system.textfile import read_text
from pqtestbed.toolchain import Toolchain

# nginx allocates about 400 bytes for each at its start.
_MAX_CONNECTIONS = 32768
_TICKET_KEY_BYTES = 80
_DIRECTIVES = "directives.conf"
_POLL_S = 0.005
# Counted in polls, not by the clock, which leaps in a VM with virtual time.
_START_POLLS = 24_000
_TIMEOUT_MARGIN_S = 5
_LOG_TAIL_BYTES = 65536
_LOG_PREFIX = re.compile(r"^(nginx: |[\d/]+ [\d:]+ )\[\w+\] (\d+#\d+: )?(\*\d+ )?")
_CHATTER = re.compile(
    r'\[notice\]|the "user" directive|^nginx: configuration file|closed connection while wait'
)


class Nginx(Server):
    def __init__(
        self,
        toolchain: Toolchain,
        sites: Sequence[Site],
        directory: Path,
        options: ServerOptions,
        providers: Sequence[str] = (),
        quic: Quic | None = None,
        *,
        is_stock: bool = False,
    ) -> None:
        """With `quic`, it speaks that in place of TCP, and can be the stock build with its own defaults."""
        self._toolchain, self._quic, self._is_stock = toolchain, quic, is_stock
        self._program = toolchain.nginx
        if quic:
            assert toolchain.quic
            program = toolchain.stock_nginx if is_stock else toolchain.quic.nginx
            assert program
            self._program = program
        self._sites = sites
        self._endpoints = {site.suite.unnamed: site.endpoint for site in sites}
        self._directory = directory.absolute()
        self._options = options
        self._providers = providers
        self._workers: list[Worker] = []
        self.log = self._directory / "error.log"

    @property
    def pids(self) -> list[int]:
        return [worker.pid for worker in self._workers]

    def _open(self, undo: ExitStack) -> None:
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._openssl = Openssl(self._toolchain, self._directory, self._providers)
        recorder = self._options.recorder
        self._environment = self._openssl.environment | (recorder.environment if recorder else {})
        self._write_files()
        undo.callback(self._workers.clear)
        # One after another, because they would race to make the same folders.
        for number in range(self._options.workers):
            self._start(number, undo)
        if recorder and all(map(recorder.is_loaded_in, self.pids)):
            self.recorder = recorder

    def endpoint(self, cell: Cell) -> Endpoint:
        return self._endpoints[cell.exchange.suite]

    def raise_if_broken(self) -> None:
        for worker in self._workers:
            if (status := worker.poll()) is not None:
                raise HostError("; ".join([f"nginx {process.how_it_ended(status)}", *self.errors()[-3:]]))

    def add_page(self, size: int) -> None:
        # Writing it again would empty it under an attempt that reads it.
        if not (self._directory / "pages" / str(size)).exists():
            write_pages(self._directory / "pages", [size])

    def errors(self) -> list[str]:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - _LOG_TAIL_BYTES))
            return _complaints(log.read().decode(errors="replace"))

    def _write_files(self) -> None:
        self.log.write_bytes(b"")
        write_pages(self._directory / "pages", {0, *self._options.page_sizes})
        for stand_in in self._options.stand_ins:
            stand_in.write(self._directory / "pages")
        if directives := self._options.directives:
            (self._directory / _DIRECTIVES).write_text(read_text(directives, limits.FILE_BYTES), "utf-8")
        # Kept across restarts, so that a client's ticket stays good.
        if not (ticket_key := self._directory / "ticket.key").exists():
            ticket_key.touch(mode=0o600)
            ticket_key.write_bytes(os.urandom(_TICKET_KEY_BYTES))
        self._blocks = []
        for site in self._sites:
            try:
                self._blocks.append(self._install(site))
            except UnsupportedError as error:
                raise SiteError(site, str(error)) from error

    def _install(self, site: Site) -> dict[str, object]:
        """Copy the credentials below nginx's directory, and give the values of the server block."""
        suite, files, address = site.suite, site.credentials, self._options.address
        folder = self._directory / f"site{site.port}"
        folder.mkdir(mode=0o700, exist_ok=True)
        origins = {origin_name(number): each for number, each in enumerate(site.origins, 1)}
        for name, own in ({"": files} | origins).items():
            shutil.copy(own.chain, folder / f"{name}chain.pem")
            shutil.copy(own.key, folder / f"{name}key.pem")
        if files.ocsp:
            shutil.copy(files.ocsp, folder / "ocsp.der")
        if files.client_ca:
            shutil.copy(files.client_ca, folder / "client-ca.pem")
        openssl_names.single_name(suite.cipher)
        tls_name = functools.partial(openssl_names.tls_name, find=suite.find)
        return {
            "suite": suite,
            "folder": folder.name,
            "origins": list(origins),
            "staples": files.ocsp is not None,
            "listen": f"[{address}]:{site.port}" if ":" in address else f"{address}:{site.port}",
            "groups": ":".join(dict.fromkeys(map(tls_name, (suite.kex, *site.other_groups)))),
            "client_signature": tls_name(suite.client_chain[-1]) if suite.client_chain else None,
        }

    def _configure(self, number: int, blocks: Sequence[Mapping[str, object]]) -> list[str]:
        """Write one worker's configuration, and give the command that runs it."""
        name = f"worker{number}.conf"
        text = server_config.render(
            "nginx.conf.j2",
            worker=number,
            sites=blocks,
            quic=self._quic,
            stock=self._is_stock,
            directives=self._options.directives and _DIRECTIVES,
            shares_ports=self._options.workers > 1,
            connections=min(descriptor_limit(), _MAX_CONNECTIONS),
            idle_timeout_s=math.ceil(self._options.idle_timeout_s) + _TIMEOUT_MARGIN_S,
            log_level="info" if self._options.log_handshakes else "warn",
            variables=sorted(self._environment),
        )
        (self._directory / name).write_text(text)
        return [str(self._program), "-p", "./", "-c", name, "-e", "stderr"]

    def _start(self, number: int, undo: ExitStack) -> None:
        # nginx writes this file once it listens on every port.
        pid_file = self._directory / f"worker{number}.pid"
        pid_file.unlink(missing_ok=True)
        argv = self._configure(number, self._blocks)
        worker = Worker(argv, self._options.place, self.log, cwd=self._directory, env=self._environment)
        self._workers.append(undo.enter_context(worker))
        for _ in range(_START_POLLS):
            if worker.poll() is not None:
                self._explain_failed_start()
            if pid_file.exists():
                self._check_providers(worker.pid)
                return
            time.sleep(_POLL_S)
        raise HostError(f"nginx did not start within {_START_POLLS * _POLL_S:.0f} s")

    def _check_providers(self, pid: int) -> None:
        mapped = Path(f"/proc/{pid}/maps").read_bytes()
        for module in [self._toolchain.provider, *map(Path, self._providers)]:
            if os.fsencode(module.resolve()).replace(b"\n", b"\\012") not in mapped:
                self._openssl.check_providers()
                raise HostError(f"nginx did not load the provider {module}; is it built on OpenSSL 3.5?")

    def _explain_failed_start(self) -> NoReturn:
        reasons = self.errors()
        for reason in reasons:
            if found := re.fullmatch(rf"(.*) in \S*{_DIRECTIVES}:(\d+)", reason):
                raise InputError(f"{self._options.directives}:{found[2]}: nginx: {found[1]}")
        if not any(reason.startswith("bind()") for reason in reasons):
            self._openssl.check_providers()
            if not self._objections([]):
                for site, block in zip(self._sites, self._blocks, strict=True):
                    if objections := self._objections([block]):
                        raise SiteError(site, f"nginx cannot serve {site.suite.label}: {objections}")
        raise HostError(f"nginx could not start: {'; '.join(reasons[:3]) or 'it gave no reason'}")

    def _objections(self, blocks: Sequence[Mapping[str, object]]) -> str:
        """What nginx has against these server blocks, if anything."""
        argv = self._options.place.wrap([*self._configure(0, blocks), "-t", "-q"])
        done = process.attempt(argv, self._environment, self._directory)
        if done.returncode == 0:
            return ""
        return "; ".join(_complaints(done.stderr)) or f"it exited with {done.returncode}"


def _complaints(log: str) -> list[str]:
    lines = (_LOG_PREFIX.sub("", line) for line in log.splitlines() if not _CHATTER.search(line))
    return list(dict.fromkeys(lines))
