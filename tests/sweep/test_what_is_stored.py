"""A failure is stored with its cause, and with nothing else of the caller's."""

import os

import pytest
from support.sweeps import Sweep

from pqtestbed.clients.output import TAIL_BYTES, quote
from pqtestbed.config import load_experiment
from pqtestbed.sweep.storable import storable
from pqtestbed.toolchain import cache

SECRET = "Zq81xKp0/vT7+mWd93LhB2ya"
FRAMES = "\tat java.base/sun.security.ssl.Alert.createSSLException(Alert.java:131)\n" * 90


@pytest.mark.parametrize(
    ("before", "cause", "after"),
    [
        ("", 'Exception in thread "main" java.net.ConnectException: Connection refused', FRAMES),
        (
            f'Exception in thread "main" javax.net.ssl.SSLHandshakeException: PKIX\n{FRAMES}',
            "Caused by: sun.security.provider.certpath.SunCertPathBuilderException: no valid path",
            f"{FRAMES}\t... 12 more\n",
        ),
        (
            'Traceback (most recent call last):\n  File "a.py", line 1\n    raise error\n',
            "ssl.SSLCertVerificationError: certificate verify failed",
            "0\n",
        ),
        ("", "panic: tls: bad record", "\ngoroutine 1 [running]:\nmain.fail()\n\ta.go:9\nexit status 2\n"),
        ("", "x509: certificate signed by unknown authority", "exit status 1\n"),
        ("", "curl: (60) SSL certificate problem", "More details here\n\ncurl failed to verify it.\n"),
        ("depth=0\n", "verify error:num=20:unable to get", "40:error:0A000086:SSL routines\n---\nDONE\n"),
        ("", "40E7:error:0A000410:SSL routines:alert handshake failure", "---\nVerify return code: 0 (ok)\n"),
        ("Error: cut" + "x" * TAIL_BYTES + "\n", "the last", ""),
    ],
    ids=["java", "nested", "python", "panic", "go", "curl", "verify", "openssl", "long"],
)
def test_the_line_that_names_the_cause_is_quoted(before, cause, after):
    assert quote(f"{before}{cause}\n{after}".encode()) == f"it wrote: {cause}"


def test_a_long_line_is_cut_at_a_word():
    assert quote(b"Error: " + b"certificate " * 99).endswith(" certificate ...")


@pytest.mark.parametrize(
    ("wrote", "stored"),
    [
        (f"bad token {SECRET}!", "bad token [hidden]!"),
        (f"bad token {SECRET[:6]}", "bad token [hidden]"),
        (f"{SECRET[5:19]} is bad", "[hidden] is bad"),
        ("wrong password swordfish", "wrong password [hidden]"),
        ("got second line of a key", "got [hidden]"),
        ("sh: 1: hunter2: not found", "sh: 1: [hidden]: not found"),
        ("p@s!w0 has no valid certification path", "[hidden] has no valid certification path"),
        ("Failed to connect: 1 is true", "Failed to connect: 1 is true"),
        ("can't open '{folder}/a.py'", "can't open '.../a.py'"),
        ("no file in {folder}", "no file in ..."),
        ("file://{cache}/lib/a.so:12: /srv/ann/b.pem", "file://.../a.so:12: .../b.pem"),
        ("GET /200 of https://a.test/b/c", "GET /200 of https://a.test/b/c"),
    ],
)
def test_values_commands_and_folders_are_taken_out(tmp_path, monkeypatch, wrote, stored):
    (folder := tmp_path / "Ann Smith's work").mkdir()
    monkeypatch.chdir(folder)
    cell = load_experiment(
        {"client": {"command": "hunter2 -connect it -u 'me:p@s!w0' ca-certificates.crt"}}
    ).cells[0]
    names = {"folder": folder, "cache": cache.root()}
    environment = {"A": SECRET, "B": "db://me:swordfish@here", "C": "one\nsecond line of a key", "D": "true"}
    monkeypatch.setattr(os, "environ", environment)
    assert storable(quote(wrote.format(**names).encode()), cell) == f"it wrote: {stored}"


@pytest.mark.namespaces
@pytest.mark.parametrize("in_sweep", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_no_byte_of_a_run_holds_what_failing_commands_gave_away(tmp_path, in_sweep):
    leak = 'echo "error: $MY_TOKEN, $(printf %.12s $MY_TOKEN) in $PWD, $PQTESTBED_CA: "tok_4711abc; exit 1'
    curl = 'curl -fs --curves X25519 --cacert "$PQTESTBED_CA" "https://$PQTESTBED_HOST:$PQTESTBED_PORT/0"'
    # This fails only on a link that is longer than those of the preflight and the controls.
    late = f"case $({curl} -w %{{time_connect}}) in 0.[1-9]*) {leak};; esac"
    keys = {"link": {"rtt": "100ms"}, "tls": {"kex": "X25519"}, "samples": 2}
    for side, commands in (("client", [late, leak] if in_sweep else leak), ("server", leak)):
        sweep = Sweep(tmp_path / side, **keys, **{side: {"command": commands}})
        assert SECRET in sweep.run(status=1, env=os.environ | {"MY_TOKEN": SECRET}).stderr
        entry = list(sweep.manifest["cells"].values())[-1]
        texts = [entry["reason"], entry["stopped"]["detail"]]
        if side == "client" and in_sweep:
            texts += sweep.valid().detail.tolist()
        for text in texts:
            assert "exited with 1; it wrote: error: [hidden] in ..." in text
            assert not [each for each in ("tok_4711abc", str(tmp_path), "/pqtestbed-") if each in text]
        files = [path for path in sweep.out.rglob("*") if path.is_file()]
        assert not [path for path in files if SECRET[:8].encode() in path.read_bytes()]
