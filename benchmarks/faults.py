"""Send turns with retries while Compass and its dependencies fail repeatedly, then check that no data was lost.

python -m benchmarks.faults [--size postgresql|sqlite] [--turns 20000]
"""

import argparse
import sys
import time

from benchmarks.measurement import print_table
from tests.support.faults import (
    STAMP_TRIGGER_SQL,
    run_with_faults,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=list(STAMP_TRIGGER_SQL), default="postgresql")
    parser.add_argument("--turns", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=8, help="how many times each fault is injected")
    options = parser.parse_args()
    started_at = time.monotonic()
    figures, violations = run_with_faults(options.size, options.turns, options.rounds, pause=5, settle_seconds=3600)
    print_table(
        [options.size, "count"], [*figures.items(), *violations.items(), ("seconds", time.monotonic() - started_at)]
    )
    sys.exit(any(violations.values()))


if __name__ == "__main__":
    main()
