"""The toolchain's `openssl` command with our provider loaded, and small C programs beside it."""

import contextlib
import subprocess
from pathlib import Path

import pytest
from support.loopback import LOOPBACK, free_ports

from pqtestbed import algorithms
from pqtestbed import toolchain as toolchains
from pqtestbed.certificates import openssl_environment
from pqtestbed.system import process

HERE = Path(__file__).parent


class OpenSsl:
    def __init__(self, toolchain, directory, providers=()):
        self.program = toolchain.openssl
        self.directory = directory
        self.environment = openssl_environment(toolchain, directory, providers)

    def run(self, line, *, check=True, **environment):
        done = subprocess.run(
            [self.program, *line.split()],
            env={**self.environment, **environment},
            cwd=self.directory,
            input="",
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0 or not check, done.stderr
        return done

    def start(self, line):
        return subprocess.Popen(
            [self.program, *line.split()],
            env=self.environment,
            cwd=self.directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def make_certificate(self, sig):
        toolchains.ensure([sig])
        algorithm = algorithms.find(sig)
        options = "".join(f" -pkeyopt {option}" for option in algorithm.keygen_options)
        self.run(f"genpkey -algorithm {algorithm.key_type} -out key.pem -quiet{options}")
        self.run("req -x509 -key key.pem -subj /CN=test -out cert.pem")

    @contextlib.contextmanager
    def serve(self, kex, sig="ecdsa-p256"):
        """Gives the port of an s_server on loopback."""
        toolchains.ensure([kex])
        self.make_certificate(sig)
        port = free_ports(1)
        server = self.start(
            f"s_server -accept {LOOPBACK}:{port} -key key.pem -cert cert.pem -groups {kex} "
            "-www -keylogfile keys"
        )
        try:
            assert any(line.startswith("ACCEPT") for line in server.stdout), "s_server did not start"
            yield port
        finally:
            process.stop(server)

    def handshake(self, kex, sig="ecdsa-p256"):
        """What s_client says of a handshake in which it verified the server."""
        with self.serve(kex, sig) as port:
            return self.run(
                f"s_client -connect {LOOPBACK}:{port} -groups {kex} -sigalgs {algorithms.find(sig).tls_name} "
                "-CAfile cert.pem -verify_return_error -brief"
            ).stderr


@pytest.fixture
def openssl_with(toolchain, tmp_path):
    return lambda *providers: OpenSsl(toolchain, tmp_path, providers)


@pytest.fixture
def openssl(openssl_with):
    return openssl_with()


@pytest.fixture(scope="session")
def link_with_openssl(toolchain):
    """The compiler's options for a program that uses the toolchain's libcrypto."""
    prefix = toolchain.openssl_prefix
    return [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lcrypto"]


@pytest.fixture(scope="session")
def round_trip_program(link_with_openssl, tmp_path_factory):
    program = tmp_path_factory.mktemp("programs") / "round_trip"
    subprocess.run(
        ["cc", "-Wall", "-Wextra", HERE / "round_trip.c", "-o", program, *link_with_openssl], check=True
    )
    return program
