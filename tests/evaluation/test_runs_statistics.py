import random
from itertools import combinations
from math import comb
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluation.runs.statistics import (
    OutcomeCounts,
    calculate_effective_sample_size,
    calculate_paired_interval,
    calculate_pass_k,
    calculate_score,
    calculate_score_bounds,
    calculate_score_interval,
)
from tests.support.intervals import simulate_coverage

CASES = st.lists(st.builds(OutcomeCounts, *[st.integers(0, 5)] * 3), max_size=30)


def test_score_interval_equals_wilson_interval_for_single_attempts():
    assert calculate_score_interval([OutcomeCounts(1, 0)] * 8 + [OutcomeCounts(0, 1)] * 2) == pytest.approx(
        (0.4902, 0.9433), abs=1e-4
    )


def test_score_interval_counts_identical_attempts_once_per_case():
    assert calculate_score_interval([OutcomeCounts(5, 0)] * 8 + [OutcomeCounts(0, 5)] * 2) == pytest.approx(
        (0.4902, 0.9433), abs=1e-4
    )


def test_score_interval_has_width_when_all_attempts_pass():
    assert calculate_score_interval([OutcomeCounts(3, 0)] * 20) == pytest.approx((0.8389, 1), abs=1e-4)


def test_score_excludes_unjudged_attempts_and_bounds_include_them():
    cases = [OutcomeCounts(1, 0)] * 4 + [OutcomeCounts(0, 1)] + [OutcomeCounts(0, 0, 1)] * 5
    assert calculate_score(cases) == 0.8
    assert calculate_score_bounds(cases) == (0.4, 0.9)


@pytest.mark.parametrize("calculate", [calculate_score, calculate_score_bounds, calculate_score_interval])
def test_figure_is_none_without_judged_attempts(calculate):
    assert calculate([OutcomeCounts(0, 0, 3)]) is None


def test_pass_k_equals_proportion_of_passing_subsets():
    outcomes = [[1, 1, 0, 1], [1, 0, 0, 0], [1, 1]]
    cases = [OutcomeCounts(sum(case_outcomes), len(case_outcomes) - sum(case_outcomes)) for case_outcomes in outcomes]
    for k in (1, 2, 3, 4):
        assert calculate_pass_k(cases, k) == pytest.approx(
            fmean(
                fmean(map(all, combinations(case_outcomes, k))) for case_outcomes in outcomes if len(case_outcomes) >= k
            )
        )
    assert calculate_pass_k(cases, 5) is None


def test_pass_k_is_unbiased():
    pass_probability, attempt_count = 0.7, 4
    mean = sum(
        comb(attempt_count, passed_count)
        * pass_probability**passed_count
        * (1 - pass_probability) ** (attempt_count - passed_count)
        * calculate_pass_k([OutcomeCounts(passed_count, attempt_count - passed_count)], 3)
        for passed_count in range(attempt_count + 1)
    )
    assert mean == pytest.approx(pass_probability**3)


@given(CASES)
def test_score_interval_contains_score_and_has_width(cases):
    if (score := calculate_score(cases)) is not None:
        low, high = calculate_score_interval(cases)
        assert 0 <= low <= score <= high <= 1
        assert low < high
        assert calculate_effective_sample_size(cases) <= sum(case.judged for case in cases) + 1e-9


@pytest.mark.parametrize("rate", [0.5, 0.8, 0.95])
@pytest.mark.parametrize("correlation", [0.2, 0.9])
def test_score_interval_covers_true_rate(rate, correlation):
    assert (
        simulate_coverage(case_count=20, attempt_count=3, rate=rate, correlation=correlation, trial_count=1500) >= 0.92
    )


def test_paired_interval_covers_true_difference():
    next_random = random.Random(1).random
    intervals = [
        calculate_paired_interval([(next_random() < 0.8) - (next_random() < 0.9) for _ in range(20)])
        for _ in range(1500)
    ]
    assert fmean(low <= -0.1 <= high for low, high in intervals) >= 0.92


def test_paired_interval_has_width_when_no_case_changes():
    low, high = calculate_paired_interval([0] * 20)
    assert low < 0 < high
