"""Every algorithm works through OpenSSL, refuses spoiled input, and has the sizes that the table gives."""

import json
import subprocess

import pytest
from native.provider.catalogue import SAMPLE, cases

from pqtestbed import algorithms, toolchain


def test_the_sample_has_every_source_of_every_kind_and_every_classical_half():
    sample = [algorithms.find(name) for name in SAMPLE]
    for trait in (
        lambda each: (each.source, each.kind),
        lambda each: each.classical,
    ):
        assert set(map(trait, sample)) == set(map(trait, algorithms.all_algorithms()))


@pytest.mark.parametrize("algorithm", cases())
def test_round_trip(algorithm, round_trip_program, openssl):
    toolchain.ensure([algorithm.name])
    done = subprocess.run(
        [round_trip_program, algorithm.kind, algorithm.key_type, *algorithm.keygen_options],
        env=openssl.environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "public_key_bytes": algorithm.public_key_bytes,
        "output_bytes": algorithm.output_bytes,
    }
