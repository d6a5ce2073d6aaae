"""Other programs on an experiment's link: `exec`, the classic s_timer, and Wireshark."""

import os
import shutil
import subprocess

import pytest
from support import pqtestbed

pytestmark = pytest.mark.namespaces

RTT_MS = 100
S_CLIENT = (
    'openssl s_client -connect "$PQTESTBED_HOST:$PQTESTBED_PORT" -CAfile "$PQTESTBED_CA" '
    '-verify_return_error -verify_ip "$PQTESTBED_HOST" </dev/null'
)


@pytest.fixture(scope="module")
def experiment(toolchain, write_experiment):
    kex = ["p256_frodo640aes", "P-256", "X25519", "mceliece348864"]
    return write_experiment(link={"rtt": f"{RTT_MS}ms"}, tls={"kex": kex, "sig": "ed25519"})


def inside(experiment, script):
    return pqtestbed("exec", experiment, "--", "sh", "-c", script)


def test_s_client_verifies_a_frodo_hybrid(experiment):
    done = inside(experiment, f"{S_CLIENT} -groups p256_frodo640aes")
    assert done.returncode == 0, done.stderr
    assert "Negotiated TLS1.3 group: p256_frodo640aes" in done.stdout
    assert "Verification: OK" in done.stdout


def test_s_timer_prints_milliseconds_separated_by_commas(experiment):
    done = inside(experiment, "s_timer prime256v1 5 && s_timer p256_frodo640aes 4 && s_timer ed25519 3")
    assert done.returncode == 0, done.stderr
    lines = [[float(ms) for ms in line.split(",")] for line in done.stdout.splitlines()]
    assert [(len(line), min(line) // RTT_MS) for line in lines] == [(5, 2), (4, 2), (3, 2)]


def test_s_timer_reports_failures_and_prints_no_time_for_them(experiment):
    done = inside(experiment, "s_timer P-384 2")
    assert (done.returncode, done.stdout.strip()) == (1, "")
    assert done.stderr.count("tls_error") == 2


def test_s_timer_refuses_bad_arguments(experiment):
    arguments = ("nonsense 1", "X25519 0", "X25519 many", "X25519:P-256 1", "DEFAULT 1", "mldsa44 1")
    done = inside(experiment, "; ".join(f"s_timer {words}; echo $?" for words in arguments))
    assert done.stdout.split() == ["2"] * len(arguments)


@pytest.mark.parametrize(("command", "status"), [(["sh", "-c", "exit 7"], 7), (["no-such-program"], 127)])
def test_the_commands_status_is_returned(experiment, command, status):
    assert pqtestbed("exec", experiment, "--", *command).returncode == status


def test_the_users_library_path_stays_outside(experiment, tmp_path):
    steered = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "OPENSSL_MODULES": str(tmp_path)}
    done = pqtestbed("exec", experiment, "--", "env", env=steered)
    assert "PQTESTBED_HOST=" in done.stdout
    assert str(tmp_path) + "\n" not in done.stdout


def test_a_first_cell_that_cannot_work_is_refused(write_experiment):
    done = inside(write_experiment(tls={"kex": "mceliece348864"}), "echo ran")
    assert (done.returncode, done.stdout) == (2, "")
    assert "mceliece348864" in done.stderr


@pytest.mark.exhaustive
def test_our_provider_does_not_swell_the_hello(experiment, measure):
    plain = f"OPENSSL_CONF=/dev/null {S_CLIENT} -tls1_3 -groups X25519 -sigalgs ed25519"
    done = inside(experiment, f"{plain} -ciphersuites TLS_AES_256_GCM_SHA384 -servername pqtestbed.test")
    ours = measure(tls={"kex": "X25519", "sig": "ed25519"}, samples=3)
    assert f"written {ours.only('bytes_sent')} bytes" in done.stdout


def dissect(capture, shown, field):
    assert shutil.which("tshark"), "tshark is missing; install the package tshark"
    keys = f"tls.keylog_file:{capture.with_suffix('.keylog')}"
    argv = ["tshark", "-n", "-r", capture, "-o", keys, "-Y", shown, "-T", "fields", "-e", field]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.replace(",", " ").split()


@pytest.mark.exhaustive
def test_pcap_holds_one_loss_free_connection_that_wireshark_decrypts(measure):
    suites = [{"name": "full/../x", "kex": "p256_frodo640aes"}, {"name": "resumed", "resume": True}]
    lossy = measure("--pcap", link={"rtt": "10ms", "loss": "5%"}, tls=suites, workload="fetch", samples=3)
    full, resumed = sorted((lossy.directory / "pcap").glob("*.pcap"))
    for capture, certificates in ((full, 1), (resumed, 0)):
        assert dissect(capture, "tcp.flags.syn == 1", "tcp.stream") == ["0", "0"]
        assert dissect(capture, "tcp.analysis.lost_segment || ip.len > 1500", "frame.number") == []
        assert dissect(capture, "tls", "tls.handshake.type").count("11") == certificates
        assert dissect(capture, "http.response", "http.content_length") == ["1000"]
