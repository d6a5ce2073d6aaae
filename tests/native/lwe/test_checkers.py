"""liblwe under Valgrind, with its secrets marked undefined, and under the sanitizers."""

import itertools

import pytest
from native.lwe import builds
from native.lwe.driver import SCHEMES, Driver, flipped

# Between them: both protocols, both sources of A, and every path through the packing.
OF_EVERY_KIND = ["FrodoKEM-640-SHAKE", "eFrodoKEM-976-AES", "Frodo2016-Challenge"]
EXHAUSTIVE = pytest.mark.exhaustive


def exercise(driver, schemes):
    for scheme in schemes:
        _, sk, ct, ss = driver.exchange(scheme)
        assert driver.decaps(scheme, flipped(ct, 0), sk) != ss or scheme.startswith("Frodo2016")
    with driver.keeping("Frodo2016-Classical", bytes(16)):
        driver.exchange("Frodo2016-Classical")


def require(backend):
    if missing := builds.missing_cpu_features(backend):
        pytest.skip(f"missing CPU feature: {', '.join(missing)}")


def valgrind_report(build, log, backend, schemes, compiler="gcc", level="-O3", faults=()):
    require(backend)
    valgrind = [builds.tool("valgrind"), "--quiet", f"--log-file={log}"]
    built = build(compiler, (level, "-gdwarf-4", "-DLWE_VALGRIND"), faults)
    with Driver([*valgrind, built.program("driver")], backend) as driver:
        assert driver.backend == backend
        exercise(driver, schemes)
    return log.read_text()


@pytest.mark.parametrize("backend", ["portable", "avx2"])
@pytest.mark.parametrize("level", [pytest.param("-O2", marks=EXHAUSTIVE), "-O3"])
@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=EXHAUSTIVE)])
def test_no_branch_or_address_depends_on_a_secret(build, tmp_path, compiler, level, backend):
    assert valgrind_report(build, tmp_path / "log", backend, OF_EVERY_KIND, compiler, level) == ""


@EXHAUSTIVE
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_nor_in_any_other_scheme(build, tmp_path, compiler):
    assert valgrind_report(build, tmp_path / "log", "avx2", SCHEMES, compiler) == ""


@EXHAUSTIVE
def test_valgrind_catches_planted_leaks(build, tmp_path):
    faults = ("branch on rejection", "address from noise")
    report = valgrind_report(build, tmp_path / "log", "portable", ["eFrodoKEM-640-AES"], faults=faults)
    lines = report.splitlines()
    found = list(itertools.pairwise(lines))
    assert any("Conditional jump" in what and "frodokem.c" in where for what, where in found), report
    assert any("Use of uninitialised value" in what and "exchange.c" in where for what, where in found), (
        report
    )


@pytest.mark.parametrize("backend", [pytest.param("portable", marks=EXHAUSTIVE), "avx2", "vaes", "avx512"])
@pytest.mark.parametrize(
    ("compiler", "schemes"),
    [
        pytest.param("gcc", [*OF_EVERY_KIND, "FrodoKEM-1344-AES"], id="gcc"),
        pytest.param("clang", SCHEMES, id="clang", marks=EXHAUSTIVE),
    ],
)
def test_the_sanitizers_are_silent(build, capfd, compiler, schemes, backend):
    require(backend)
    built = build(compiler, ("-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"))
    program = built.program("driver")
    capfd.readouterr()
    with Driver([program], backend) as driver:
        exercise(driver, schemes)
    assert capfd.readouterr().err == ""
