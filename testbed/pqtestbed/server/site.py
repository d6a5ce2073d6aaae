"""One suite on one port, and the files that nginx needs to serve it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pqtestbed.model import Suite
from pqtestbed.server import names
from pqtestbed.server.credentials import Credentials


@dataclass(frozen=True)
class Site:
    """A site takes its suite's group alone, unless it is given `other_groups`."""

    suite: Suite
    credentials: Credentials
    port: int
    other_groups: tuple[str, ...] = ()

    def install(self, directory: Path, address: str) -> dict[str, object]:
        """Copy the credentials below nginx's directory, and give the values of the server block."""
        folder = directory / f"site{self.port}"
        folder.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(self.credentials.chain, folder / "chain.pem")
        shutil.copy(self.credentials.key, folder / "key.pem")
        if self.credentials.client_ca:
            shutil.copy(self.credentials.client_ca, folder / "client-ca.pem")
        suite = self.suite
        names.single_name(suite.cipher)
        return {
            "suite": suite,
            "folder": folder.name,
            "listen": f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}",
            "groups": ":".join(dict.fromkeys(map(names.tls_name, (suite.kex, *self.other_groups)))),
            "client_signature": names.tls_name(suite.client_chain[-1]) if suite.client_chain else None,
        }
