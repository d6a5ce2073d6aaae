"""`pqtestbed setup`: what it builds, what it is keyed by, and what it says when it can't."""

import hashlib
import io
import os
import platform
import runpy
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from support import ROOT, pqtestbed
from support.loopback_tls import loopback_tls

from pqtestbed import algorithms
from pqtestbed import toolchain as toolchains
from pqtestbed.errors import HostError
from pqtestbed.model import Suite
from pqtestbed.toolchain import adapters, cache, cmake, conda, crates, native
from pqtestbed.toolchain.openssl import find_stack

UNUSED_VARIABLE = b"static int planted;\n"


def setup(*names, **environment):
    return pqtestbed("setup", *names, env={**os.environ, **{k: str(v) for k, v in environment.items()}})


def script(path, output):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{output}'\n")
    path.chmod(0o755)
    return path


def test_the_last_line_is_a_prefix_with_everything_in_it(toolchain):
    done = setup()
    assert (done.returncode, done.stderr) == (0, "")
    prefix = Path(done.stdout.splitlines()[-1])
    assert prefix == toolchain.prefix
    for file in ("bin/openssl", "bin/s_timer", "lib/liblwe.so", "lib/ossl-modules/pqtestbed.so"):
        assert (prefix / file).is_file()


def test_an_unknown_name_gets_the_nearest():
    done = setup("falcn512")
    assert done.returncode == 2
    assert "did you mean falcon512?" in done.stderr


@pytest.mark.usefixtures("toolchain")
def test_a_missing_compiler_is_named_with_the_command_that_installs_it():
    done = setup(CC="no-such-cc")
    assert done.returncode == 1
    assert "`no-such-cc` is missing; install one with: sudo " in done.stderr


def test_a_missing_build_tool_is_named_with_the_command_that_installs_it(monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(HostError, match=r"ninja is missing; install it with: .* -m pip install ninja"):
        cmake.build(tmp_path, what="nothing")


def test_the_prefix_follows_the_content_of_every_source_and_the_table(monkeypatch):
    stack, sources = find_stack(), native.read_sources()
    monkeypatch.setattr(cache, "entry", lambda _name, key, _fill: key)
    assert {"native/provider/table.inc", "native/provider/kem.c", "native/CMakeLists.txt"} <= set(sources)
    keys = {native.ensure_prefix({**sources, name: text + b" "}, stack) for name, text in sources.items()}
    assert len(keys | {native.ensure_prefix(sources, stack)}) == len(sources) + 1


def test_a_compilers_complaint_is_shown(tmp_path):
    sources = {
        "native/CMakeLists.txt": b"cmake_minimum_required(VERSION 3.22)\nproject(p C)\n"
        b"add_executable(p p.c)\ninstall(TARGETS p)\n",
        "native/p.c": b"#error planted\n",
    }
    with pytest.raises(HostError, match=r"(?s)could not build.*p\.c:1.*planted"):
        native.build(sources, {}, tmp_path)


def test_a_new_warning_stops_the_lint_but_no_user(toolchain, tmp_path):
    sources = dict(native.read_sources())
    sources["netns/namespaces/enter.c"] += UNUSED_VARIABLE
    work, options = tmp_path / "work", {"OPENSSL_ROOT_DIR": toolchain.openssl_prefix}
    native.write_sources(sources, work)
    cmake.configure(work / "native", work / "build", options, what="a warning")
    cmake.build(work / "build", what="a warning", target="pqtestbed-enter")
    assert list(tmp_path.rglob("pqtestbed-enter"))
    assert not any(b"-Werror" in text for text in (sources | adapters.read_sources()).values())
    lint = runpy.run_path(ROOT / ".ci/lint_c.py")
    shutil.copy(ROOT / ".clang-tidy", tmp_path)
    # Only GCC has this warning, so clang-tidy can't be the one that objects.
    for qualifiers, clean in (("static const", True), ("const static", False)):
        (tmp_path / "planted.c").write_text(f"{qualifiers} int one = 1;\nint get(void) {{ return one; }}\n")
        assert lint["tidy"](tmp_path / "planted.c", []) == clean


@pytest.mark.exhaustive
def test_the_client_can_be_built_on_openssl_4(toolchain, tmp_path, monkeypatch):
    (lock := tmp_path / "lock.toml").write_text('[four]\nwanted = ["openssl >=4,<5"]\n')
    with monkeypatch.context() as patch:
        patch.setattr(conda, "_LOCK", lock)
        conda.Environment("four").install(tmp_path)
    monkeypatch.setenv("PQTESTBED_OPENSSL", str(tmp_path))
    monkeypatch.setenv("PQTESTBED_NGINX", str(toolchain.nginx))
    monkeypatch.setenv("PQTESTBED_CACHE", str(tmp_path / "cache"))
    tools, suites = toolchains.ensure(), [Suite(), Suite("p256_frodo640aes", ("p256_mldsa44",))]
    assert tools.versions["openssl"].startswith("4.")
    with loopback_tls(tools, suites) as attempt:
        assert [attempt(suite).failure for suite in suites] == ["ok", "ok"]


@pytest.mark.exhaustive
def test_the_users_own_openssl_and_nginx_are_used(toolchain, tmp_path, monkeypatch):
    """The pinned ones play that part, from another place. Nothing may be installed beside them."""
    own = shutil.copytree(toolchain.openssl_prefix, tmp_path / "own", symlinks=True)
    monkeypatch.setenv("PQTESTBED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PQTESTBED_OPENSSL", str(own))
    monkeypatch.setenv("PQTESTBED_NGINX", str(own / "sbin/nginx"))
    tools = toolchains.ensure()
    assert tools.nginx == own / "sbin/nginx"
    assert tools.fingerprint != toolchain.fingerprint
    assert not list(cache.root().glob("openssl-nginx-*"))
    for program in (tools.program("s_timer"), tools.provider):
        assert f"{own}/lib/libcrypto" in subprocess.check_output(["ldd", program], text=True)
    suite = Suite("p256_frodo640aes")
    with loopback_tls(tools, [suite]) as attempt:
        assert attempt(suite).outcome == "ok"


@pytest.mark.parametrize(
    ("says", "reason"),
    [
        (
            "nginx version: nginx/1.22.1 built with OpenSSL 3.5.0 (running with OpenSSL 3.0.11 19 Sep 2023)",
            "runs on OpenSSL 3.0.11; pqtestbed needs 3.5 or later",
        ),
        ("nginx version: nginx/1.22.1", "nor an nginx built with it"),
    ],
    ids=["old OpenSSL", "no TLS"],
)
def test_an_unfit_nginx_is_refused(tmp_path, says, reason):
    done = setup(PQTESTBED_NGINX=script(tmp_path / "nginx", says))
    assert done.returncode == 1
    assert reason in done.stderr


@pytest.mark.parametrize("variable", ["PQTESTBED_OPENSSL", "PQTESTBED_NGINX"])
def test_a_wrong_path_is_refused_by_the_name_of_its_variable(tmp_path, variable):
    done = setup(**{variable: tmp_path})
    assert done.returncode == 1
    assert f"{variable}: {tmp_path}" in done.stderr


def test_only_the_expected_archive_is_unpacked(tmp_path):
    archive = tmp_path / "toy.crate"
    with tarfile.open(archive, "w:gz") as tar:
        for name in ("toy-1/c/kem.c", "toy-1/build.rs"):
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    out = tmp_path / "out"
    with pytest.raises(HostError, match="crate toy 1 has SHA-256"):
        crates.unpack(crates.Crate("toy", "1", "0" * 64, "c"), archive, out)
    assert not out.exists()
    crates.unpack(
        crates.Crate("toy", "1", hashlib.sha256(archive.read_bytes()).hexdigest(), "c"), archive, out
    )
    assert sorted(out.rglob("*")) == [out / "c", out / "c/kem.c"]


@pytest.mark.exhaustive
def test_a_crate_is_fetched_with_no_cargo_on_the_path(tmp_path, monkeypatch):
    """As under sudo, which resets PATH and HOME."""
    monkeypatch.setenv("PQTESTBED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert (crates.source_tree("liboqs-2017") / "src/kex/kex.h").is_file()
    assert not (tmp_path / ".cargo").exists()
    assert not list(cache.root().rglob("cargo"))
    assert sum(path.lstat().st_size for path in cache.root().rglob("*")) < 50e6
    monkeypatch.setattr(crates, "_cargo", lambda _: pytest.fail("Rust was fetched again"))
    assert (crates.source_tree("pqclean-2020") / "common").is_dir()


@pytest.mark.parametrize("name", ["sikep434", pytest.param("sidh", marks=pytest.mark.exhaustive)])
def test_isogenies_use_their_assembly(name):
    """The portable code is over three times slower, and would pass every other test."""
    flags = Path("/proc/cpuinfo").read_text().split()
    if platform.machine() != "x86_64" or not {"bmi2", "adx"} <= set(flags):
        pytest.skip("missing CPU feature: needs x86-64 with BMI2 and ADX")
    adapter = toolchains.ensure([name]).adapters / f"{algorithms.find(name).library}.so"
    symbols = subprocess.check_output(["nm", adapter], text=True)
    assert {"sikep434": "mul434_asm", "sidh": "mul751_asm"}[name] in symbols
