"""Send input over each limit in docs/limits.md to a server limited to 1 GB of memory, and time the rejections.

python -m benchmarks.limits
"""

import sys

from benchmarks.measurement import create_temporary_install, print_table
from tests.support.limits import (
    send_over_limit_requests,
)

# These are malformed but within every limit, so they are parsed in full. The 1-second target does not apply.
MALFORMED_CASES = ("unknown fields", "wrong entries", "wrong cases")


def main():
    with create_temporary_install() as install:
        rejections = list(send_over_limit_requests(install.start()))
        with open(f"/proc/{install.processes[0].pid}/status") as status_file:
            peak_line = next(line for line in status_file if line.startswith("VmHWM"))
    rows = [
        (
            rejection.limit,
            rejection.status,
            "yes" if rejection.has_expected_message else "NO",
            rejection.seconds * 1000,
            rejection.cpu_seconds * 1000,
        )
        for rejection in rejections
    ]
    print_table(["past the limit", "status", "names the cause", "ms", "server's CPU ms"], rows)
    print(f"The server's peak memory: {int(peak_line.split()[1]) // 1024} MiB")
    slow_rejections = [
        rejection for rejection in rejections if rejection.seconds >= 1 and rejection.limit not in MALFORMED_CASES
    ]
    sys.exit(bool(slow_rejections) or not all(rejection.has_expected_message for rejection in rejections))


if __name__ == "__main__":
    main()
