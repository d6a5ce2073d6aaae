"""Runs each case of tally_test.c, under the sanitizers. None of them sleeps."""

import re
import subprocess
from pathlib import Path

import pytest
from support import ROOT, WARNINGS

from pqtestbed.system import process

SOURCE = Path(__file__).with_name("tally_test.c")
TALLY = ROOT / "netns/tally"


@pytest.fixture(scope="module")
def tally_test(tmp_path_factory: pytest.TempPathFactory) -> Path:
    program = tmp_path_factory.mktemp("tally") / "tally_test"
    flags = ["-std=c11", "-O1", *WARNINGS, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    sources = [SOURCE, TALLY / "ledger.c", TALLY / "stamps.c"]
    process.run(["cc", *flags, *sources, "-o", program], doing="compile tally_test.c")
    return program


@pytest.mark.parametrize("case", re.findall(r"^    CASE\((\w+)\)", SOURCE.read_text(), re.MULTILINE))
def test_tally(tally_test: Path, case: str) -> None:
    done = subprocess.run([tally_test, case], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
