"""`pqtestbed serve` on loopback, and the bundle that it gives the client."""

import contextlib
import os
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from support import PQTESTBED, await_ready, heed_interrupts, pqtestbed
from support.loopback import LOOPBACK, eventually, free_ports

from pqtestbed.errors import InputError, UnsupportedError
from pqtestbed.model import Suite
from pqtestbed.servers.base import Site
from pqtestbed.servers.bundle import Service, read_bundle

PLAIN = Suite(kex="X25519")
MUTUAL = Suite(kex="p256_frodo640aes", client_chain=("ed25519",))
TWO_SUITES = "[{kex: X25519}, {kex: p256_frodo640aes, client_sig: ed25519}]"


def write_experiment(directory, port, tls):
    """The client's own file, whose bundle does not exist yet."""
    path = directory / "real.yaml"
    path.write_text(
        f"target: {{host: {LOOPBACK}, port: {port}, bundle: bundle}}\n"
        f"tls: {tls}\nworkload: {{kind: fetch, size: [1B, 2kB]}}\n"
    )
    return path


@contextlib.contextmanager
def serving(directory, tls, *options):
    port = free_ports(2)
    argv = [*PQTESTBED, "serve", write_experiment(directory, port, tls), "--listen", f"{LOOPBACK}:{port}"]
    (directory / "tmp").mkdir()
    with subprocess.Popen(
        [*argv, "--bundle", directory / "bundle", *options],
        env={**os.environ, "TMPDIR": str(directory / "tmp")},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=heed_interrupts,
    ) as child:
        try:
            yield child, port, await_ready(child)
        finally:
            child.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@pytest.fixture(scope="module")
def served(toolchain, tmp_path_factory):
    directory = tmp_path_factory.mktemp("serve")
    with serving(directory, TWO_SUITES, "--workers", "2") as (_, port, _):
        yield directory / "bundle", port


def test_the_bundle_is_all_that_a_client_needs(served, connect):
    bundle, port = served
    files = read_bundle(bundle, Service(PLAIN), 2000, port)
    assert (files.port, files.client_key) == (port, None)
    assert connect(Site(PLAIN, files, port), page="2000").got_page
    files = read_bundle(bundle, Service(MUTUAL), first_port=port)
    assert files.port == port + 1
    options = ("-groups", MUTUAL.kex, "-cert", files.client_chain, "-key", files.client_key)
    talk = connect(Site(MUTUAL, files, port + 1), *options, page="1")
    assert talk.got_page
    assert files.chain.read_text() in talk.text


def test_the_only_key_in_the_bundle_is_the_clients(served):
    bundle, _ = served
    key = read_bundle(bundle, Service(MUTUAL)).client_key
    assert [file for file in bundle.iterdir() if "PRIVATE KEY" in file.read_text()] == [key]
    assert stat.S_IMODE(key.stat().st_mode) == 0o600


def test_a_client_that_asks_for_something_else_is_told(served):
    with pytest.raises(InputError, match=r"no suite X25519\+ecdsa-p256 with these options"):
        read_bundle(served[0], Service(Suite(kex="X25519", resume=True)))
    with pytest.raises(InputError, match="no page of 3,000 bytes"):
        read_bundle(served[0], Service(PLAIN), 3000)


@pytest.mark.parametrize("index", [None, "", "[]", '{"format": 2}', '{"format": 1, "suites": 3}'])
def test_a_broken_bundle_is_bad_input(tmp_path, index):
    if index is not None:
        (tmp_path / "bundle.json").write_text(index)
    with pytest.raises(InputError, match=r"bundle\.json: .*run `pqtestbed serve`"):
        read_bundle(tmp_path, Service(PLAIN))


def test_a_second_server_takes_neither_the_ports_nor_the_bundle(served):
    bundle, port = served
    before = {file: file.read_bytes() for file in bundle.iterdir()}
    listen = f"--listen={LOOPBACK}:{port}"
    done = pqtestbed(
        "serve", bundle.parent / "real.yaml", listen, "--bundle", bundle, "--workers=2", timeout=60
    )
    assert done.returncode == 1
    assert f"port {port}: Address already in use" in done.stderr
    assert {file: file.read_bytes() for file in bundle.iterdir()} == before


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_a_signal_stops_it_and_removes_the_keys(toolchain, tmp_path, how, status):
    with serving(tmp_path, "{kex: X25519}") as (child, port, _):
        assert listens(port)
        assert list(Path(tmp_path, "tmp").rglob("key.pem"))
        child.send_signal(how)
        assert child.wait(30) == status
        assert "Traceback" not in child.stderr.read()
    assert not listens(port)
    assert list(Path(tmp_path, "tmp").iterdir()) == []


def test_an_unsupported_suite_keeps_its_port_and_the_others_run(toolchain, tmp_path):
    with serving(tmp_path, "{kex: [frodo2016_challenge, X25519]}") as (_, port, said):
        assert "unsupported: frodo2016_challenge does not fit TLS" in said
        assert read_bundle(tmp_path / "bundle", Service(PLAIN)).port == 1
        assert listens(port + 1)
        with pytest.raises(UnsupportedError, match="does not fit TLS"):
            read_bundle(tmp_path / "bundle", Service(Suite(kex="frodo2016_challenge")))
    assert eventually(lambda: not listens(port + 1))


@pytest.mark.parametrize(
    ("listen", "message"),
    [
        ([], "required: --listen"),
        (["--listen=4433"], "is not an IP address with a port"),
        (["--listen=localhost:4433"], "is not an IP address with a port"),
        (["--listen=127.0.0.1:0"], "is not an IP address with a port"),
        (["--listen=127.0.1:4433"], "does not appear to be an IPv4 or IPv6 address"),
        (["--listen=127.0.0.1:65535"], "2 suites need as many ports"),
    ],
)
def test_a_bad_address_is_refused_before_anything_is_made(tmp_path, listen, message):
    experiment = write_experiment(tmp_path, 4433, TWO_SUITES)
    done = pqtestbed("serve", experiment, *listen, "--bundle", tmp_path / "bundle", timeout=60)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "bundle").exists()
