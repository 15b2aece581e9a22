"""Measure how often the score's 95% interval contains the true rate: `python -m benchmarks.intervals`."""

from itertools import product
from math import comb

from tests.support.intervals import compute_cached_interval, simulate_coverage


def calculate_exact_coverage(case_count: int, rate: float) -> float:
    """Calculate coverage exactly, for one attempt per case or perfectly correlated attempts."""
    total = 0.0
    for passed_count in range(case_count + 1):
        low, high = compute_cached_interval(1, (0,) * (case_count - passed_count) + (1,) * passed_count)
        total += (
            (low <= rate <= high)
            * comb(case_count, passed_count)
            * rate**passed_count
            * (1 - rate) ** (case_count - passed_count)
        )
    return total


def main() -> None:
    grid = product((20, 35, 50, 100), (2, 3, 5), (0.3, 0.5, 0.7, 0.8, 0.9, 0.95), (0.05, 0.3, 0.6, 0.9))
    simulated = sorted((simulate_coverage(*point), point) for point in grid)
    exact = sorted(
        (calculate_exact_coverage(*point), point)
        for point in product(range(20, 101), (percent / 100 for percent in range(5, 96)))
    )
    for name, results in (("(cases, K, rate, correlation)", simulated), ("(cases, rate) at K=1", exact)):
        mean = sum(coverage for coverage, _ in results) / len(results)
        print(f"{len(results)} settings of {name}: mean {mean:.2%}, lowest {results[0][0]:.2%} at {results[0][1]}")


if __name__ == "__main__":
    main()
