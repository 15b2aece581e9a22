"""The contract between the scheduler and a timer's handler: its time slice, and the ways to defer a conversation."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto

# Without a model, one batch runs at a time, so the slice is the delay that it imposes on every other conversation.
CPU_SLICE_SECONDS = 0.5
# With a model, a pass holds only one of many threads, and mostly waits.
MODEL_SLICE_SECONDS = 5.0


class DeferralKind(Enum):
    """The ways to leave work unfinished, from the most to the least urgent."""

    UNSTARTED = auto()  # The slice ended before this conversation. Its timer keeps its position in the queue.
    YIELDED = auto()  # The slice ended after some progress. The timer goes to the end of the queue.
    WAITING = auto()  # A dependency is unavailable. The timer waits without using a try.
    FAILED = auto()  # This uses a try; after the last, the timer is parked.
    REJECTED = auto()  # A retry would fail in the same way, so the timer is parked at once.
    INCOMPLETE = auto()  # Evidence has not arrived. This uses a try; after the last, the timer is deleted.


@dataclass(frozen=True)
class Deferral:
    """Why a pass left a conversation unfinished. `reason` is displayed, and must quote no recorded text.

    `delay` is the minimum wait in seconds. With `is_held`, a `WAITING` timer waits for `resume_held_timers`.
    """

    kind: DeferralKind
    reason: str = ""
    delay: float = 0
    is_held: bool = False


def select_next_deferral(deferrals: Iterable[Deferral]) -> Deferral:
    """Return the one of a conversation's `deferrals` that its timer follows. The others recur in the next pass."""
    return min(deferrals, key=lambda deferral: (deferral.kind.value, not deferral.is_held, deferral.delay))


# Takes conversation IDs in order of priority, and must be idempotent. Returns a deferral for each unfinished one.
TimerHandler = Callable[[Sequence[int]], Mapping[int, Deferral]]


@dataclass(frozen=True)
class TimerPass:
    """One call of a `TimerHandler`. `has_waited` is true if a timer's previous pass ended in `WAITING`."""

    slice_seconds: float
    has_waited: bool = False


# None in a command or a request, which runs to completion and is not subject to the model's circuit breaker.
current_timer_pass: ContextVar[TimerPass | None] = ContextVar("current_timer_pass", default=None)


class TimeSlice:
    """The time that the current pass may use. It decides when work is done, and never what the result is."""

    def __init__(self) -> None:
        timer_pass = current_timer_pass.get()
        self.is_limited = timer_pass is not None
        self._seconds = timer_pass.slice_seconds if timer_pass else math.inf
        self._deadline: float | None = None

    def is_exhausted(self) -> bool:
        """Return whether to stop. Call this after each unit of work.

        The first call starts the clock, so that loading a long conversation cannot use the whole slice.
        """
        if self._deadline is None:
            self._deadline = time.monotonic() + self._seconds
        return time.monotonic() >= self._deadline
