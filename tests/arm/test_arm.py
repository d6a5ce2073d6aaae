"""What `pqtestbed cross` builds runs on an emulated Raspberry Pi 3 core."""

import json
import os
import shutil
import subprocess

import pytest
from support import pqtestbed
from support.loopback import LOOPBACK, free_ports

from pqtestbed import certificates
from pqtestbed.model import SERVER_NAME, Suite
from pqtestbed.servers.base import ServerOptions, Site
from pqtestbed.servers.nginx import Nginx

ELF_MACHINE_AARCH64 = 183
FRODO = Suite(kex="p256_frodo640aes", chain=("p256_mldsa44",))


def build(directory, *names):
    done = pqtestbed("cross", directory / "built", *names, timeout=1800)
    assert done.returncode == 0, done.stderr
    return (directory / "built").rename(directory / "moved elsewhere")


def emulate(folder, program, *arguments, **environment):
    qemu = shutil.which("qemu-aarch64")
    assert qemu, "qemu-aarch64 is missing; install the package qemu-user"
    return subprocess.run(
        [qemu, "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu", folder / "bin" / program, *arguments],
        env={"PQTESTBED_ADAPTERS": folder / "lib/adapters", **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )


def time_primitives(folder, *names):
    done = emulate(folder, "primitives_timer", "--duration-ms=1", *names)
    assert done.returncode == 0, done.stderr
    document = json.loads(done.stdout)
    assert [timed["name"] for timed in document["algorithms"]] == list(names)
    return document


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build(tmp_path_factory.mktemp("arm"))


@pytest.mark.exhaustive
def test_every_file_is_for_arm(folder):
    assert {each.name for each in folder.iterdir()} == {"bin", "lib", ".cross.pqtestbed"}
    files = [file for file in folder.glob("*/**/*") if file.is_file()]
    assert {"s_timer", "primitives_timer", "pqtestbed.so"} <= {file.name for file in files}
    assert {int.from_bytes(file.read_bytes()[18:20], "little") for file in files} == {ELF_MACHINE_AARCH64}


@pytest.mark.exhaustive
def test_s_timer_verifies_a_frodo_hybrid_handshake_with_nginx(toolchain, folder, tmp_path):
    site = Site(FRODO, certificates.issue_credentials(toolchain, FRODO, tmp_path), free_ports(1))
    stranger = certificates.issue_credentials(toolchain, FRODO, tmp_path / "stranger")

    def handshakes(group, ca):
        return emulate(
            *(folder, "s_timer", group, "2"),
            PQTESTBED_HOST=LOOPBACK,
            PQTESTBED_PORT=str(site.port),
            PQTESTBED_CA=ca,
            PQTESTBED_SERVER_NAME=SERVER_NAME,
            PQTESTBED_SIGALGS=FRODO.sig,
            PQTESTBED_TIMEOUT_NS=str(120 * 10**9),
        )

    with Nginx(toolchain, [site], tmp_path, ServerOptions(address=LOOPBACK)):
        good = handshakes(FRODO.kex, site.credentials.ca)
        other_root = handshakes(FRODO.kex, stranger.ca)
        other_group = handshakes("P-256", site.credentials.ca)
    assert good.returncode == 0, good.stderr
    assert [float(ms) > 0 for ms in good.stdout.split(",")] == [True, True]
    for refused in (other_root, other_group):
        assert (refused.returncode, refused.stderr.count("tls_error")) == (1, 2)


@pytest.mark.exhaustive
def test_the_primitives_timer_makes_a_device_file(folder, tmp_path):
    document = time_primitives(folder, "frodo640aes", "X25519MLKEM768", "ecdsa-p256")
    assert document["machine"] == "aarch64"
    assert document["lwe_backend"].startswith("neon")
    (tmp_path / "device.json").write_text(json.dumps(document))
    assert "9,752" in pqtestbed("primitives", "--from", "device.json", cwd=tmp_path).stdout


@pytest.mark.exhaustive
def test_a_scheme_of_each_source_runs(tmp_path):
    names = ("kyber768", "saber", "newhope1024cca", "newhope2016")
    time_primitives(build(tmp_path, *names), *names)


def test_a_missing_compiler_is_named(tmp_path):
    done = pqtestbed("cross", tmp_path / "out", env={**os.environ, "PATH": str(tmp_path)})
    assert done.returncode == 1
    assert "apt-get install gcc-aarch64-linux-gnu" in done.stderr
