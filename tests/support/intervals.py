"""Simulation of the coverage of the score's 95% confidence interval."""

import random
from functools import lru_cache
from math import comb, gamma

from evaluation.runs.statistics import OutcomeCounts, calculate_score_interval

TRIAL_COUNT = 4000


def simulate_coverage(
    case_count: int, attempt_count: int, rate: float, correlation: float, trial_count: int = TRIAL_COUNT
) -> float:
    """Return the simulated coverage. Per-case pass rates are beta-distributed, giving attempts this `correlation`."""
    concentration = 1 / correlation - 1
    alpha, beta, counts = rate * concentration, (1 - rate) * concentration, range(attempt_count + 1)
    # The beta-binomial probability of each pass count, up to a common factor.
    weights = [
        comb(attempt_count, passed) * gamma(passed + alpha) * gamma(attempt_count - passed + beta) for passed in counts
    ]
    rng, covered = random.Random(0), 0
    for _ in range(trial_count):
        low, high = compute_cached_interval(attempt_count, tuple(sorted(rng.choices(counts, weights, k=case_count))))
        covered += low <= rate <= high
    return covered / trial_count


@lru_cache(maxsize=100_000)
def compute_cached_interval(attempts: int, passes: tuple[int, ...]) -> tuple[float, float]:
    outcome_counts = [OutcomeCounts(passed, attempts - passed) for passed in range(attempts + 1)]
    return calculate_score_interval([outcome_counts[passed] for passed in passes])
