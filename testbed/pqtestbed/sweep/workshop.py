"""What every step of a measurement needs: the toolchain, a private folder and the suites' credentials."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from pqtestbed import algorithms, toolchain
from pqtestbed.clients.timer import SuiteOptions
from pqtestbed.model import SERVER_NAME, Cell, Suite
from pqtestbed.server import ClientCredentials, Credentials, issue_credentials, write_openssl_conf
from pqtestbed.server.names import tls_name


class Workshop:
    def __init__(self, cells: Iterable[Cell], providers: Sequence[str] = ()) -> None:
        names = {name for cell in cells for name in names_to_build(cell.suite)}
        self.toolchain = toolchain.ensure(sorted(names))
        self.providers = providers
        self.directory = Path(tempfile.mkdtemp(prefix="pqtestbed-"))
        # It removes the folder once its input closes, which also happens if we are killed.
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', self.directory],
            stdin=subprocess.PIPE,
            env={"PATH": os.defpath},
            process_group=0,
        )
        self._credentials: dict[Suite, Credentials] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._janitor.communicate()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.directory))

    def credentials(self, suite: Suite) -> Credentials:
        suite = unnamed(suite)
        if suite not in self._credentials:
            folder = self.directory / "credentials"
            self._credentials[suite] = issue_credentials(self.toolchain, suite, folder, self.providers)
        return self._credentials[suite]

    def client_environment(self, *, builtin: bool = True) -> dict[str, str]:
        """For s_timer, which has our provider built in, or else for any other client."""
        path = write_openssl_conf(
            self.toolchain, self.new_folder() / "openssl.cnf", self.providers, builtin=builtin
        )
        return {**self.toolchain.environment(), "OPENSSL_CONF": str(path)}

    def suite_options(self, suite: Suite) -> SuiteOptions:
        return suite_options(suite, self.credentials(suite))


def unnamed(suite: Suite) -> Suite:
    return replace(suite, name=None)


def suite_options(suite: Suite, trusted: Credentials | ClientCredentials | Path) -> SuiteOptions:
    """How s_timer asks for a suite. With only a root to trust, any chain from that root will do."""
    kex, leaf = algorithms.find(suite.kex), algorithms.find(suite.chain[-1])
    groups = dict.fromkeys([suite.first_share or suite.kex, suite.kex])
    options = SuiteOptions(
        groups=":".join(map(tls_name, groups)),
        sigalgs=_sigalgs(suite.chain),
        cipher=suite.cipher,
        server_name=SERVER_NAME,
        ca_file=trusted if isinstance(trusted, Path) else trusted.ca,
        client_sigalgs=_sigalgs(suite.client_chain),
        # A user's own algorithm has no code point in our table, so it is checked by name.
        expected_group_name="" if kex else suite.kex,
        expected_group=kex.code_point if kex else 0,
        expected_sigalg=leaf.code_point if leaf else 0,
        expect_hello_retry=suite.hello_retry,
        resume=suite.resume,
    )
    if isinstance(trusted, Path):
        return options
    return replace(
        options,
        expected_chain_file=trusted.chain,
        client_chain_file=trusted.client_chain,
        client_key_file=trusted.client_key,
    )


def _sigalgs(chain: Sequence[str]) -> str:
    """Only the chain's own algorithms, the leaf's first: by default a hello lists every one loaded."""
    return ":".join(
        dict.fromkeys(tls_name(name) for name in reversed(chain) if fits_tls(name) or name == chain[-1])
    )


def fits_tls(name: str) -> bool:
    algorithm = algorithms.find(name)
    return algorithm is None or algorithm.tls


def names_to_build(suite: Suite) -> set[str]:
    """A suite that TLS has no room for is refused from the table, without building anything."""
    in_handshake = (suite.kex, suite.first_share or suite.kex, suite.chain[-1], *suite.client_chain[-1:])
    return suite.algorithms if all(map(fits_tls, in_handshake)) else set()
