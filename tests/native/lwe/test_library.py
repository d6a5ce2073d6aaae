"""liblwe as a C programmer meets it: its promises, its choice of back end, and its installed files."""

import os
import platform
import re
import shutil
import subprocess

import pytest
from native.lwe import builds
from native.lwe.driver import ERROR_BACKEND, SCHEMES, Driver, Refused
from support import ROOT

from pqtestbed.toolchain import cmake

BACKENDS = ["portable", "avx2", "vaes", "avx512", "neon", "neon-noaes"]
SMALL = ["FrodoKEM-640-AES", "eFrodoKEM-640-SHAKE", "Frodo2016-Challenge"]


def run(*command, **variables):
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=300)


def output_of(*command, **variables):
    done = run(*command, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("check", ["random", "arguments"])
def test_failure_is_clean(command, check):
    output_of(*command("hygiene"), check, *SCHEMES)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("check", ["stack", "wiping"])
def test_a_small_stack_is_enough_and_is_left_clean(command, check, backend):
    output_of(*command("hygiene", backend), check, *SMALL, LWE_BACKEND=backend)


@pytest.mark.parametrize(
    "options", [(), pytest.param(("clang", ("-O2",)), marks=pytest.mark.exhaustive)], ids=["gcc", "clang"]
)
def test_the_largest_scheme_fits_a_small_stack_and_leaves_it_clean(build, options):
    for check in ("stack", "registers"):
        output_of(build(*options).program("hygiene"), check, "FrodoKEM-1344-AES", "FrodoKEM-1344-SHAKE")


@pytest.mark.parametrize("backend", BACKENDS)
def test_registers_are_left_clean(command, backend):
    output_of(*command("hygiene", backend), "registers", *SMALL, LWE_BACKEND=backend)


@pytest.mark.exhaustive
def test_the_wiping_check_catches_a_planted_fault(build):
    done = run(build(faults=("stack not wiped",)).program("hygiene"), "wiping", *SMALL)
    assert done.returncode == 1
    assert "differing" in done.stderr


def test_threads(command):
    output_of(*command("hygiene"), "threads", *SMALL)


@pytest.mark.exhaustive
def test_threads_under_the_thread_sanitizer(build):
    program = build("clang", ("-O1", "-fsanitize=thread")).program("hygiene")
    # Older sanitizers can't cope with the address randomisation of newer kernels.
    output_of("setarch", "-R", program, "threads", *SMALL)


@pytest.mark.parametrize("unset", [None, ""])
def test_the_fastest_back_end_is_the_default(command, unset):
    with Driver(command("driver"), unset) as driver:
        assert driver.backend == builds.fastest_backend()


def assert_refuses(driver):
    assert driver.backend == "none"
    scheme = "eFrodoKEM-640-AES"
    sizes = driver.sizes(scheme)
    requests = {
        "keygen": [sizes.keygen_coins],
        "encaps": [sizes.pk, sizes.encaps_coins],
        "decaps": [sizes.ct, sizes.sk],
        "keep": [16],
    }
    for operation, lengths in requests.items():
        with pytest.raises(Refused) as refused:
            driver.call(operation, scheme, *map(bytes, lengths))
        assert refused.value.status == ERROR_BACKEND
        assert not any(b"".join(refused.value.outputs))


@pytest.mark.parametrize(
    "name", ["avx", "AVX2", "none", "neon" if platform.machine() == "x86_64" else "avx2"]
)
def test_an_unknown_back_end_is_refused(command, name):
    with Driver(command("driver"), name) as driver:
        assert_refuses(driver)


@pytest.mark.parametrize(
    ("cpu", "best", "lacking"),
    [
        ("Nehalem", "portable", "avx2"),
        ("max,-aes", "portable", "avx2"),
        ("max,-avx2", "portable", "vaes"),
        ("max,-avx512f,-vaes", "avx2", "vaes"),
        ("max,-avx512f", "vaes", "avx512"),
    ],
)
def test_an_older_x86_cpu(command, portable, cpu, best, lacking):
    if platform.machine() != "x86_64":
        pytest.skip("missing CPU feature: x86-64")
    emulated = [builds.tool("qemu-x86_64"), "-cpu", cpu, *command("driver")]
    with Driver(emulated) as driver:
        assert driver.backend == best
        # QEMU 7.2 gets the upper half of a 256-bit VAESENC wrong.
        scheme = "eFrodoKEM-640-SHAKE" if best == "vaes" else "Frodo2016-Challenge"
        assert driver.exchange(scheme) == portable.exchange(scheme)
    with Driver(emulated, lacking) as driver:
        assert_refuses(driver)


def test_an_arm_cpu_with_and_without_aes(command):
    for variables, best in [({}, "neon"), ({"HIDE_AES": "1"}, "neon-noaes")]:
        with Driver(command("driver", "neon"), **variables) as driver:
            assert driver.backend == best
    with Driver(command("driver", "neon"), "neon", HIDE_AES="1") as driver:
        assert_refuses(driver)


def test_it_needs_only_libc_and_exports_only_its_header(build):
    library = build().prefix / "lib/liblwe.so"
    dynamic = output_of(builds.tool("readelf"), "--dynamic", library)
    assert {name for name in re.findall(r"NEEDED.*\[(.*)\]", dynamic) if "ld-linux" not in name} == {
        "libc.so.6"
    }
    assert re.findall(r"SONAME.*\[(.*)\]", dynamic) == ["liblwe.so.1"]
    exported = output_of(builds.tool("nm"), "--dynamic", "--defined-only", "--just-symbols", library).split()
    header = (build().prefix / "include/lwe.h").read_text()
    assert set(exported) == set(re.findall(r"^LWE_API .*?(lwe_\w+)\(", header, re.MULTILINE))


@pytest.fixture
def outside(build, tmp_path):
    """The manual's example, beside an installation that has been moved."""
    shutil.copytree(build().prefix, tmp_path / "moved", symlinks=True)
    manual = (ROOT / "docs/reference/liblwe.md").read_text()
    (tmp_path / "example.c").write_text(re.search(r"```c\n(.*?)```", manual, re.DOTALL)[1])
    (tmp_path / "CMakeLists.txt").write_text(re.search(r"```cmake\n(.*?)```", manual, re.DOTALL)[1])
    return tmp_path


def test_the_example_builds_with_cmake(outside):
    cmake.configure(outside, outside / "build", {"CMAKE_PREFIX_PATH": outside / "moved"}, what="the example")
    cmake.build(outside / "build", what="the example", target="all")
    assert "secrets agree" in output_of(outside / "build/example")
    assert "LWE_BACKEND names" in run(outside / "build/example", LWE_BACKEND="abacus").stderr


def test_the_example_builds_with_pkg_config(outside):
    lib = outside / "moved/lib"
    flags = output_of(
        builds.tool("pkg-config"), "--cflags", "--libs", "lwe", PKG_CONFIG_PATH=f"{lib}/pkgconfig"
    )
    example = outside / "example"
    output_of("gcc", "-std=c99", "-pedantic", *builds.WARNINGS, f"{example}.c", *flags.split(), "-o", example)
    assert "secrets agree" in output_of(example, LD_LIBRARY_PATH=str(lib))


def test_the_benchmarks_programs_run(build):
    """Only that they work: what they measure is for `make bench` to judge."""
    assert len(output_of(build().program("speed", "-ldl"), "2", "Frodo2016-Challenge").splitlines()) == 3
    if platform.machine() == "x86_64":
        assert len(output_of(build().program("timing"), "decaps", "FrodoKEM-640-AES", "3").splitlines()) == 3
