import shutil
import textwrap
from pathlib import Path

import pytest
from support import ROOT

from pqtestbed.config import load_experiment
from pqtestbed.errors import InputError


@pytest.fixture
def load(tmp_path):
    """Load text or bytes as the file e.yaml, beside a device's file and some certificates."""
    shutil.copy(Path(__file__).with_name("board.json"), tmp_path)
    shutil.copy(ROOT / "experiments/typical-chain.pem", tmp_path / "ca.pem")

    def load(content, **options):
        path = tmp_path / "e.yaml"
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return load_experiment(path, **options)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    """The message for a bad file, from its line number on."""

    def refusal(content):
        with pytest.raises(InputError) as caught:
            load(content)
        assert str(caught.value).startswith(f"{tmp_path}/e.yaml:")
        return str(caught.value).removeprefix(f"{tmp_path}/e.yaml:")

    return refusal
