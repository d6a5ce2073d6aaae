"""What every step of a measurement needs: the toolchain, a private folder and the suites' credentials."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pqtestbed.certificates import Credentials, issue_credentials, openssl_environment
from pqtestbed.clients.flight_recorder import FlightRecorder
from pqtestbed.model import SERVER_NAME, Suite
from pqtestbed.toolchain import Toolchain
from pqtestbed.toolchain.providers import refuse_clashes


class Workspace:
    def __init__(self, toolchain: Toolchain, providers: Sequence[str] = ()) -> None:
        refuse_clashes(toolchain, providers, toolchain.algorithms)
        self.toolchain, self.providers = toolchain, providers
        self._directory = Path(tempfile.mkdtemp(prefix="pqtestbed-"))
        # It removes the folder once its input closes, which also happens if we are killed.
        self._remover = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', self._directory],
            stdin=subprocess.PIPE,
            env={"PATH": os.defpath},
            process_group=0,
        )
        self._credentials: dict[tuple[Suite, str], Credentials] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._remover.communicate()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._directory))

    def new_recorder(self) -> FlightRecorder:
        return FlightRecorder(self.toolchain.prefix, self.new_folder() / "flights")

    def credentials(self, suite: Suite, server_name: str = SERVER_NAME) -> Credentials:
        if (key := (suite.unnamed, server_name)) not in self._credentials:
            folder = self._directory / "credentials"
            self._credentials[key] = issue_credentials(
                self.toolchain, suite.unnamed, folder, self.providers, server_name=server_name
            )
        return self._credentials[key]

    def client_environment(self, *, builtin: bool = True) -> dict[str, str]:
        """For s_timer, which has our provider built in, or else for any other client."""
        return openssl_environment(self.toolchain, self.new_folder(), self.providers, builtin=builtin)
