"""Pure statistical functions over outcome counts. An undefined value is None, never zero."""

from collections.abc import Sequence
from math import comb, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

Z_SCORE_95 = NormalDist().inv_cdf(0.975)
Interval = tuple[float, float]


class OutcomeCounts(NamedTuple):
    """The number of attempts with each outcome, for one case or summed over cases."""

    passed: int
    failed: int
    unjudged: int = 0

    @property
    def judged(self) -> int:
        return self.passed + self.failed

    @property
    def is_flaky(self) -> bool:
        return self.passed > 0 and self.failed > 0


def sum_counts(cases: Sequence[OutcomeCounts]) -> OutcomeCounts:
    return OutcomeCounts(*map(sum, zip(*cases, strict=True))) if cases else OutcomeCounts(0, 0)


def calculate_score(cases: Sequence[OutcomeCounts]) -> float | None:
    totals = sum_counts(cases)
    return totals.passed / totals.judged if totals.judged else None


def calculate_score_bounds(cases: Sequence[OutcomeCounts]) -> Interval | None:
    """Return the score if every unjudged attempt had failed, and the score if every one had passed."""
    totals = sum_counts(cases)
    if not totals.judged:
        return None
    return totals.passed / sum(totals), (totals.passed + totals.unjudged) / sum(totals)


def calculate_wilson_interval(proportion: float, sample_size: float) -> Interval:
    centre = proportion + Z_SCORE_95**2 / (2 * sample_size)
    half_width = Z_SCORE_95 * sqrt(proportion * (1 - proportion) / sample_size + Z_SCORE_95**2 / (4 * sample_size**2))
    scale = 1 + Z_SCORE_95**2 / sample_size
    return 0.0 if proportion == 0 else (centre - half_width) / scale, 1.0 if proportion == 1 else (
        centre + half_width
    ) / scale


def calculate_effective_sample_size(cases: Sequence[OutcomeCounts]) -> float:
    """Estimate the equivalent number of independent observations, between the case and attempt counts."""
    cases = [case for case in cases if case.judged]
    totals = sum_counts(cases)
    proportion = totals.passed / totals.judged
    mean_cluster_size = sum(case.judged**2 for case in cases) / totals.judged
    if mean_cluster_size == 1 or len(cases) == 1 or proportion in (0, 1):
        return totals.judged / mean_cluster_size
    cluster_variance = (
        sum((case.passed - proportion * case.judged) ** 2 for case in cases) * len(cases) / (len(cases) - 1)
    )
    design_effect = cluster_variance / (totals.judged * proportion * (1 - proportion))
    correlation = min(1.0, max(0.0, (design_effect - 1) / (mean_cluster_size - 1)))
    # A few isolated failures look independent even when a case's attempts tend to fail together. So average the
    # estimate with one pseudo-case of correlation 1, which matters only when `proportion` is near 0 or 1.
    weight = len(cases) * proportion * (1 - proportion)
    correlation = (correlation * weight + 1) / (weight + 1)
    return totals.judged / (1 + (mean_cluster_size - 1) * correlation)


def calculate_score_interval(cases: Sequence[OutcomeCounts]) -> Interval | None:
    proportion = calculate_score(cases)
    return None if proportion is None else calculate_wilson_interval(proportion, calculate_effective_sample_size(cases))


def calculate_pass_k(cases: Sequence[OutcomeCounts], k: int) -> float | None:
    """Estimate, without bias, the probability that `k` attempts at a case all pass.

    Cases with fewer than `k` judged attempts are excluded.
    """
    probabilities = [comb(case.passed, k) / comb(case.judged, k) for case in cases if case.judged >= k]
    return fmean(probabilities) if probabilities else None


def calculate_paired_interval(differences: Sequence[float]) -> Interval:
    """Return a 95% interval for the mean of `differences`, the changes in the cases' pass rates.

    Add half a pseudo-case at each extreme and one at zero (Agresti and Min's adjustment), so that a few identical
    differences do not give an interval of zero width.
    """
    sample_size = len(differences) + 2
    adjusted_mean = sum(differences) / sample_size
    half_width = Z_SCORE_95 * sqrt(
        ((sum(difference**2 for difference in differences) + 1) / sample_size - adjusted_mean**2) / sample_size
    )
    observed_mean = fmean(differences)
    return max(-1.0, min(observed_mean, adjusted_mean - half_width)), min(
        1.0, max(observed_mean, adjusted_mean + half_width)
    )
