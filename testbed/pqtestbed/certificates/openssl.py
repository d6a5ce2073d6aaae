"""The toolchain's OpenSSL, with our provider and the user's."""

import os
from collections.abc import Sequence
from pathlib import Path

from pqtestbed import server_config
from pqtestbed.errors import HostError, UnsupportedError
from pqtestbed.system import process
from pqtestbed.toolchain import Toolchain


def openssl_environment(
    toolchain: Toolchain, directory: Path, providers: Sequence[str] = (), *, builtin: bool = False
) -> dict[str, str]:
    """With a configuration in `directory`. `builtin` is for our own programs, which link our provider."""
    text = server_config.render(
        "openssl.cnf.j2",
        module=None if builtin else toolchain.provider,
        providers=[Path(provider).absolute() for provider in providers],
    )
    (path := directory.absolute() / "openssl.cnf").write_bytes(os.fsencode(text))
    return toolchain.environment() | {"OPENSSL_CONF": str(path)}


def explain_errors(stderr: str) -> str:
    """The first cause in OpenSSL's error queue, without its addresses and source positions."""
    reasons, remarks = [], []
    for line in stderr.splitlines():
        # thread:error:code:library:function:reason:file:line:detail
        parts = line.split(":", 8)
        if len(parts) == 9 and parts[1] == "error":
            reasons.append(f"{parts[5]} ({parts[8]})" if parts[8] else parts[5])
        elif line.strip():
            remarks.append(line.strip())
    return "; ".join(reasons[:1] or remarks)


class Openssl:
    """The `openssl` program. Its configuration is written to `directory`."""

    def __init__(self, toolchain: Toolchain, directory: Path, providers: Sequence[str]) -> None:
        self._toolchain = toolchain
        self._providers = providers
        self._checked = False
        self.environment = openssl_environment(toolchain, directory, providers)

    def run(self, *arguments: str | Path, doing: str) -> None:
        """Once the providers are known to load, a failure is the suite's fault."""
        self.check_providers()
        done = self._try(*arguments)
        if done.returncode != 0:
            reason = explain_errors(done.stderr) or f"it exited with {done.returncode}"
            raise UnsupportedError(f"OpenSSL could not {doing}: {reason}")

    def check_providers(self) -> None:
        """OpenSSL carries on without a provider that its configuration names but it cannot load."""
        if self._checked:
            return
        active = {line.strip() for line in self._try("list", "-providers").stdout.splitlines()}
        users = {f"user{number}": Path(path).absolute() for number, path in enumerate(self._providers, 1)}
        for name, module in {"pqtestbed": self._toolchain.provider, **users}.items():
            if name not in active:
                reason = explain_errors(self._try("list", "-providers", "-provider", module).stderr)
                raise HostError(f"OpenSSL could not load the provider {module}: {reason}")
        self._checked = True

    def _try(self, *arguments: str | Path) -> process.Finished:
        return process.attempt([self._toolchain.openssl, *arguments], self.environment)
