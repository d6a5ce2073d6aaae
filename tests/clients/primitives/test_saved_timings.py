"""A device's file as an editor saved it, and as a terminal shows it."""

import json
import os

import pytest
from support import pqtestbed

from pqtestbed.clients.primitives import read_timings

SIGN = {"count": 1, "median_us": 10, "mean_us": 10, "deviation_us": 0, "median_cycles": None}
BOARD = {"format": 1, "cpu": "Cortex® M7", "machine": "arm", "openssl": "3.5", "lwe_backend": "portable"} | {
    "cycle_counter": None,
    "duration_s": 1,
    "algorithms": [
        {"name": "a", "kind": "sig", "public_key_bytes": 1, "output_bytes": 2, "operations": {"sign": SIGN}}
    ],
}
ASCII = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def save(path, encoding="utf-8", mark=""):
    path.write_text(mark + json.dumps(BOARD, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    return path


@pytest.mark.parametrize(
    ("encoding", "mark"), [("utf-8", ""), *((each, "\ufeff") for each in ("utf-8", "utf-16-le", "utf-16-be"))]
)
def test_it_reads_like_the_clean_file(tmp_path, encoding, mark):
    assert read_timings(save(tmp_path / "board.json", encoding, mark)).model_dump() == BOARD


def test_an_ascii_terminal_gets_plain_text_and_valid_json(tmp_path):
    command = ["primitives", "--from", save(tmp_path / "board.json")]
    table = pqtestbed(*command, env=ASCII, cwd=tmp_path)
    assert table.returncode == 0 and "median" in table.stdout and table.stdout.isascii()
    assert json.loads(pqtestbed(*command, "--json", env=ASCII).stdout) == BOARD


def test_a_path_that_the_locale_cannot_hold_is_refused(tmp_path):
    (tmp_path / "e.yaml").write_text("mode: replay\nclient: {device: gerät.json}\n", "utf-8")
    done = pqtestbed("run", "e.yaml", "--dry-run", env=ASCII, cwd=tmp_path)
    assert done.returncode == 2 and "LC_ALL=C.UTF-8" in done.stderr
