"""A real nginx on loopback, and OpenSSL's own client to talk to it."""

import contextlib
import re
import subprocess
from dataclasses import dataclass

import pytest

from pqtestbed import certificates
from pqtestbed.model import SERVER_NAME
from pqtestbed.servers.base import ServerOptions, Site
from pqtestbed.servers.nginx import Nginx
from support.loopback import LOOPBACK, free_ports
from support.toy_provider import build_toy_provider


@dataclass
class Conversation:
    status: int
    text: str

    def messages(self, direction):
        """The name and size of each handshake message: `<<<` from the server, `>>>` from the client."""
        found = re.findall(rf"{direction} TLS 1\.3, Handshake \[length (\w+)\], (\w+)", self.text)
        return [(name, int(size, 16)) for size, name in found]

    @property
    def received(self):
        return [name for name, _ in self.messages("<<<")]

    @property
    def got_page(self):
        return self.status == 0 and "HTTP/1.1 200 OK" in self.text


@pytest.fixture(scope="session")
def toy_provider(toolchain, tmp_path_factory):
    return build_toy_provider(toolchain, tmp_path_factory.mktemp("provider"))


@pytest.fixture(scope="session")
def issue(toolchain, tmp_path_factory):
    directory = tmp_path_factory.mktemp("credentials") / "keys"
    return lambda suite: certificates.issue_credentials(toolchain, suite, directory)


@pytest.fixture(scope="session")
def openssl(toolchain, tmp_path_factory):
    environment = certificates.openssl_environment(toolchain, tmp_path_factory.mktemp("client"))

    def run(*arguments, stdin=""):
        done = subprocess.run(
            [toolchain.openssl, *map(str, arguments)],
            env=environment,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
        )
        return Conversation(done.returncode, done.stdout + done.stderr)

    return run


@pytest.fixture(scope="session")
def connect(openssl):
    """Fetch a page with `s_client`, which verifies the chain and the name."""

    def run(site, *options, page=""):
        return openssl(
            *("s_client", "-connect", f"{LOOPBACK}:{site.port}", "-msg", "-ign_eof", "-no-CApath"),
            *("-CAfile", site.credentials.ca, "-verify_return_error", "-verify_hostname", SERVER_NAME),
            *options,
            stdin=f"GET /{page} HTTP/1.0\r\n\r\n",
        )

    return run


@pytest.fixture
def serve(toolchain, issue, tmp_path):
    """Start nginx for some suites, and give it with its sites."""
    with contextlib.ExitStack() as stack:

        def start(*suites, providers=(), **options):
            first = free_ports(len(suites))
            sites = [Site(suite, issue(suite), first + n) for n, suite in enumerate(suites)]
            nginx = Nginx(
                toolchain, sites, tmp_path / "nginx", ServerOptions(address=LOOPBACK, **options), providers
            )
            return stack.enter_context(nginx), *sites

        yield start
