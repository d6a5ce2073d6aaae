import itertools

import pytest

from pqtestbed.tools.headroom import RESOLUTION_BYTES, last_before_step


@pytest.mark.parametrize("step", [1, 5, 100, 4321, 4322, 70_000])
@pytest.mark.parametrize(("guess", "stride"), [(0, 2048), (3, 8), (4321, 8), (60_000, 8)])
def test_it_finds_the_step_from_any_guess(step, guess, stride):
    probes = []
    found = last_before_step(lambda size: probes.append(size) or size >= step, guess, stride)
    assert step - RESOLUTION_BYTES <= found < step
    assert len(probes) <= (3 if abs(guess - step) < 3 else 30)


def test_it_gives_up_where_there_is_no_step():
    assert last_before_step(lambda _: False, 0, 2048) is None


@pytest.mark.parametrize("noisy", range(8))
def test_a_probe_that_noise_held_up_misleads_nobody(noisy):
    turns = itertools.count()
    found = last_before_step(lambda size: next(turns) == noisy or size >= 5000, 4000, 8)
    assert 5000 - RESOLUTION_BYTES <= found < 5000
