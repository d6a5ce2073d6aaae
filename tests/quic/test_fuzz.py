"""libFuzzer on what our QUIC client does with a server's bytes, under ASan and UBSan."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT

from pqtestbed.toolchain import native, quic
from pqtestbed.toolchain.openssl import find_stack

SANITIZERS = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
OURS = [f"quic/{name}.c" for name in ("crypto", "flights", "http3", "protection", "session")]
OURS += [f"tls/{name}.c" for name in ("client_hello", "handshake", "merkle", "server_hello", "suite")]
OURS += ["tls/chain_keys.c", "tls/ocsp.c"]
OURS += [f"core/{name}.c" for name in ("fields", "loop", "sample")]

KEY_SHARE = bytes.fromhex("0033 0024 001d 0020") + bytes([9]) + bytes(31)
EXTENSIONS = bytes.fromhex("002b00020304") + KEY_SHARE
HELLO_BODY = b"\x03\x03" + bytes(range(32)) + b"\x00\x13\x01\x00" + len(EXTENSIONS).to_bytes(2) + EXTENSIONS
SERVER_HELLO = b"\x02" + len(HELLO_BODY).to_bytes(3) + HELLO_BODY
# For each entry of fuzz.c: an Initial packet, two messages, a response with settings, a ciphertext.
SEEDS = [
    [(0, bytes.fromhex("c000000001000178002000") + bytes(40))],
    [(0, SERVER_HELLO), (1, bytes.fromhex("08 000011 000f 0010 0005 0003 026833 0039 0002 0f00"))],
    [(1, bytes.fromhex("000400")), (0, bytes.fromhex("01030000d9")), (4, b"\x00\x05hello")],
    [(0, bytes(20))],
]


@pytest.fixture(scope="module")
def fuzz(tmp_path_factory):
    """Compiles our code once; a run may then swap one file for a changed copy."""
    assert shutil.which("clang"), "needs the packages clang and libclang-rt-dev"
    root, stack = tmp_path_factory.mktemp("fuzz"), find_stack()
    native.write_sources(native.read_folder("clients/s_timer"), root)
    folder, libraries, openssl = root / "clients/s_timer", quic.ensure_libraries(stack), stack.openssl_prefix
    shutil.copy(Path(__file__).with_name("fuzz.c"), folder)
    includes = [folder, folder / "quic", ROOT / "native/provider", libraries / "include", openssl / "include"]
    clang = ["clang", *SANITIZERS, "-D_GNU_SOURCE", *(f"-I{each}" for each in includes)]
    subprocess.run([*clang, "-c", *OURS, "fuzz.c"], cwd=folder, check=True)
    linked = [
        *libraries.glob("lib/*.a"),
        f"-L{openssl}/lib",
        f"-Wl,-rpath,{openssl}/lib",
        "-lssl",
        "-lcrypto",
    ]

    def run(work, runs, file=None, change=None):
        inputs = [Path(name).with_suffix(".o").name for name in [*OURS, "fuzz.c"] if name != file]
        if file:
            original = (folder / file).read_text()
            assert change[0] in original
            (changed := folder / "quic/changed.c").write_text(original.replace(*change))
            inputs.append(changed)
        subprocess.run([*clang, *inputs, "-o", work / "fuzzer", *linked], cwd=folder, check=True)
        (work / "corpus").mkdir()
        for entry, pieces in enumerate(SEEDS):
            seed = b"".join(bytes([kind, len(piece)]) + piece for kind, piece in pieces)
            (work / f"corpus/{entry}").write_bytes(bytes([entry]) + seed)
        return subprocess.run(
            [work / "fuzzer", "-seed=1", f"-runs={runs}", "-max_len=1500", "corpus"],
            env={"CA": str(ROOT / "experiments/typical-chain.pem"), "OPENSSL_CONF": "/dev/null"},
            cwd=work,
            capture_output=True,
            text=True,
            errors="replace",
        )

    return run


@pytest.mark.parametrize("runs", [1000, pytest.param(100_000, marks=pytest.mark.exhaustive)])
def test_no_input_upsets_the_client(fuzz, tmp_path, runs):
    done = fuzz(tmp_path, runs)
    assert done.returncode == 0 and f"Done {runs} runs" in done.stderr, done.stderr[-4000:]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("quic/http3.c", ("http3->body_bytes < http3->expected_bytes", "false")),
        ("quic/crypto.c", ("*length = crypto->unread_bytes;", "*length = crypto->unread_bytes * 2;")),
        ("quic/session.c", ("    ngtcp2_conn_del(session->conn);\n", "")),
    ],
)
def test_the_fuzzer_finds_a_planted_fault(fuzz, tmp_path, file, change):
    done = fuzz(tmp_path, 100_000, file, change)
    assert done.returncode != 0 and "SUMMARY" in done.stderr
