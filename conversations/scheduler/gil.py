"""Shorten the interpreter's thread switch interval while any pass is running."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Every database call releases the GIL, and beside a computing pass must wait this long to get it back. With Python's
# default of 5 ms, one long conversation slows every other pass and request (`benchmarks/fairness.py`). With no pass
# running, the default is faster for intake.
PASS_SWITCH_SECONDS = 0.0002
_DEFAULT_SWITCH_SECONDS = sys.getswitchinterval()

_lock = threading.Lock()
_pass_count = 0


@contextmanager
def shorten_switch_interval() -> Iterator[None]:
    """Apply `PASS_SWITCH_SECONDS` until the last thread leaves this block."""
    _add_to_pass_count(1)
    try:
        yield
    finally:
        _add_to_pass_count(-1)


def _add_to_pass_count(change: int) -> None:
    global _pass_count
    with _lock:
        _pass_count += change
        sys.setswitchinterval(PASS_SWITCH_SECONDS if _pass_count else _DEFAULT_SWITCH_SECONDS)
