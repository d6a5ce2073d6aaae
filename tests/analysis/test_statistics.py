"""Percentiles, intervals and differences, against brute force and by simulation."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, binomtest
from support.synthetic import staircase

from pqtestbed.analysis.stats import intervals
from pqtestbed.analysis.stats.intervals import Direct
from pqtestbed.analysis.stats.unfinished import Unfinished

PERCENTILES = (25, 50, 75, 95, 99)
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
times = st.lists(st.floats(0.01, 1e5) | st.just(math.inf), min_size=1, max_size=300).map(np.sort)
percentiles = st.sampled_from([*PERCENTILES, 0.1, 37.5, 99.9])


def percentile(sample, q):
    return Direct(sample).percentile(q)


def difference(one, other, q):
    return intervals.difference(Direct(one), Direct(other), q)


def test_a_percentile_is_a_sample_and_its_interval_is_the_textbook_one():
    assert percentile(np.arange(1.0, 101), 50) == (50, 40, 61)
    assert percentile(np.arange(1.0, 101), 95).value == 95
    assert percentile(np.arange(1.0, 101), 7).value == 7


def test_too_few_samples_bound_nothing():
    assert percentile(np.arange(1.0, 6), 50) == (3, 0, math.inf)
    assert percentile(np.arange(1.0, 368), 99).high == math.inf
    assert percentile(np.arange(1.0, 369), 99).high == 368
    assert math.isnan(percentile(np.empty(0), 50).value)


def test_a_percentile_among_failures_is_not_taken_from_the_survivors():
    sample = np.array([*range(1, 91), *[math.inf] * 10])
    assert percentile(sample, 50).value == 50
    assert percentile(sample, 95).value == math.inf


@seeded
@given(times, percentiles)
def test_a_percentile_is_the_smallest_time_that_enough_attempts_kept_to(sample, q):
    found = percentile(sample, q)
    assert found.low <= found.value <= found.high
    assert np.sum(sample < found.value) < len(sample) * q / 100 <= np.sum(sample <= found.value) + 1e-9


@seeded
@given(st.integers(1, 20_000), percentiles)
def test_the_interval_is_the_narrowest_with_both_tails_under_the_limit(n, q):
    _, low, high = percentile(np.arange(1.0, n + 1), q)
    high = min(high, n + 1)
    below = binom(n, q / 100)
    assert below.cdf(low - 1) <= 0.025 <= below.cdf(low) + 1e-12
    assert below.sf(high - 1) <= 0.025 <= below.sf(high - 2) + 1e-12


@seeded
@given(times, percentiles)
def test_a_failure_never_lowers_a_percentile(sample, q):
    assert percentile(np.append(sample, math.inf), q).value >= percentile(sample, q).value


@seeded
@given(times, times, percentiles)
def test_swapping_the_sides_mirrors_a_difference(one, other, q):
    (forth, forth_pct), (back, _) = difference(one, other, q), difference(other, one, q)
    assert (forth.low, forth.high) == (-back.high, -back.low)
    assert math.isnan(forth.value) or forth.low <= forth.value <= forth.high
    assert (forth.low > 0) == (forth_pct.low > 0)


@seeded
@given(times, percentiles)
def test_samples_never_differ_from_themselves(sample, q):
    found, _ = difference(sample, sample, q)
    assert found.low <= 0 <= found.high


@pytest.mark.parametrize(("count", "total"), [(0, 40), (7, 40), (40, 40)])
def test_a_share_has_the_exact_binomial_interval(count, total):
    expected = binomtest(count, total).proportion_ci()
    assert Direct(np.arange(total)).share_over(total - count - 0.5) == pytest.approx(
        100 * np.array([count / total, *expected])
    )


def watched_for(limits, sample):
    cut = sample > limits
    unfinished = Unfinished(limits[cut], np.full(cut.sum(), 1 / len(sample)))
    return Direct(np.sort(np.where(cut, math.inf, sample)), unfinished=unfinished)


def test_unfinished_attempts_move_no_percentile():
    generator = np.random.default_rng(1)
    sample, limits = generator.exponential(1, 200_000), generator.uniform(2, 8, 200_000)
    watched, whole = watched_for(limits, sample), Direct(np.sort(sample))
    assert watched.percentile(50) == whole.percentile(50)
    found, true = watched.percentile(99), whole.percentile(99)
    assert found.low < true.low < found.value < true.high < found.high
    assert Direct(watched.times).percentile(99).value > true.high
    assert math.isnan(watched.percentile(99.999).value) and watched.percentile(99.999).high == math.inf


def false_claims_pct(loss_pct, sizes):
    generator = np.random.default_rng(7)
    claims = dict.fromkeys(PERCENTILES, 0)
    for _ in range(2000):
        one, other = (np.sort(staircase(generator, size, loss_pct=loss_pct)) for size in sizes)
        for q in PERCENTILES:
            found, _ = difference(one, other, q)
            claims[q] += found.low > 0 or found.high < 0
    return {q: count / 20 for q, count in claims.items()}


# At 15.9 % loss the median of four packets sits on a step, and at 1.27 % the p95 does.
@pytest.mark.exhaustive
@pytest.mark.parametrize(("loss_pct", "sizes"), [(15.9, (500, 500)), (1.27, (500, 500)), (6.9, (4500, 300))])
def test_a_staircase_seldom_differs_from_itself(loss_pct, sizes):
    claims = false_claims_pct(loss_pct, sizes)
    print(claims)
    assert 0 < max(claims.values()) <= 7


def test_the_interval_of_a_real_difference_covers_it_and_excludes_zero():
    generator = np.random.default_rng(3)
    truth = np.median(staircase(generator, 10**6, 63, 3, 16)) - np.median(
        staircase(generator, 10**6, 62, 3, 4)
    )
    found = [
        difference(
            np.sort(staircase(generator, 300, 63, 3, 16)), np.sort(staircase(generator, 300, 62, 3, 4)), 50
        )[0]
        for _ in range(500)
    ]
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.93
    assert all(each.low > 0 for each in found)
