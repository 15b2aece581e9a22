"""Choose the next timers so that agents, and the conversations of each agent, share a worker."""

import itertools
import math
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from django.conf import settings
from django.db.models import OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import Length

from conversations.models import Agent, Timer, Trace

# A batch is loaded at once, so these bound its memory. A conversation that exceeds one of them runs alone.
BATCH_SIZE = 50
MAX_BATCH_MESSAGES = 2_000
MAX_BATCH_TRACE_BYTES = 2 * 2**20

# This fraction of a worker's threads serves only agents that have no pass running.
RESERVED_THREAD_RATIO = 1 / 8
# An agent may run this many passes for each unreserved thread that is still idle.
PASSES_PER_IDLE_THREAD = 4
# Selection is serial, and waits for the database. A consumer's further tasks end at once: otherwise they would occupy
# every thread, and since a pass publishes two messages, the queue would grow for as long as a backlog lasts.
MAX_SELECTING_THREADS = 3


class Candidate(NamedTuple):
    pk: int
    agent_id: int
    conversation_id: int
    tries: int
    message_count: int


class Selection(NamedTuple):
    """Timers in order of priority. With `has_more`, another task may find work."""

    candidates: list[Candidate]
    has_more: bool = False


class FairQueue:
    """The passes that one worker process is running, and the order in which it last served the agents."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[int, Candidate] = {}
        self._busy_consumers: set[str] = set()
        self._selecting_consumers: list[str] = []  # One entry for each thread in `_select_timer`.
        self._served_sequence: dict[tuple[str, int], int] = {}
        self._sequence = itertools.count(1)

    @contextmanager
    def reserve_thread(self, consumer: str, ready: QuerySet[Timer]) -> Iterator[Selection]:
        """Select the oldest timer of the agent with the fewest running passes, unless it has its share of threads."""
        if self._selecting_consumers.count(consumer) >= MAX_SELECTING_THREADS:
            yield Selection([], has_more=True)
            return
        self._selecting_consumers.append(consumer)
        try:
            selection = self._select_timer(consumer, ready)
        finally:
            self._selecting_consumers.remove(consumer)
        try:
            yield selection
        finally:
            # Without the lock: this thread holds a pooled connection, for which the lock's holder may be waiting.
            for candidate in selection.candidates:
                del self._running[candidate.pk]

    @contextmanager
    def reserve_batch(self, consumer: str, ready: QuerySet[Timer]) -> Iterator[Selection]:
        """Select timers from each agent in turn, or none while another batch of `consumer` is running.

        The work is CPU-bound, and parallel batches would only take the GIL from request threads.
        """
        with self._lock:
            is_busy = consumer in self._busy_consumers
            self._busy_consumers.add(consumer)
        if is_busy:
            yield Selection([])
            return
        try:
            agent_ids = self._list_agent_ids(consumer, ready)[:BATCH_SIZE]
            queues = [_list_oldest(ready, agent_id, BATCH_SIZE // len(agent_ids)) for agent_id in agent_ids]
            interleaved = [candidate for row in itertools.zip_longest(*queues) for candidate in row if candidate]
            yield Selection(_limit_batch(interleaved))
        finally:
            self._busy_consumers.remove(consumer)

    def mark_served(self, consumer: str, agent_ids: Iterable[int]) -> None:
        for agent_id in agent_ids:
            self._served_sequence[consumer, agent_id] = next(self._sequence)

    def _select_timer(self, consumer: str, ready: QuerySet[Timer]) -> Selection:
        with self._lock:
            running = self._running.copy()
            ready = ready.exclude(pk__in=list(running))
            running_counts = Counter(candidate.agent_id for candidate in running.values())
            agent_ids = [
                agent_id
                for agent_id in sorted(self._list_agent_ids(consumer, ready), key=running_counts.__getitem__)
                if can_start_pass(running_counts[agent_id], len(running))
            ]
            candidates = _list_oldest(ready, agent_ids[0], 2) if agent_ids else []
            has_idle_thread = len(running) + len(self._selecting_consumers) < settings.COMPASS_WORKER_THREADS
            self._running |= {candidate.pk: candidate for candidate in candidates[:1]}
            return Selection(candidates[:1], has_idle_thread and (len(candidates) > 1 or len(agent_ids) > 1))

    def _list_agent_ids(self, consumer: str, ready: QuerySet[Timer]) -> list[int]:
        """Return the agents with `ready` timers, least recently served first. A backlog does not add to the cost."""
        oldest_due_at = Subquery(ready.filter(agent=OuterRef("pk")).order_by("due_at").values("due_at")[:1])
        rows = [(due_at, pk) for pk, due_at in Agent.objects.values_list("pk", oldest_due_at) if due_at]
        return sorted((pk for _, pk in sorted(rows)), key=lambda pk: self._served_sequence.get((consumer, pk), 0))


def can_start_pass(agent_pass_count: int, total_pass_count: int) -> bool:
    """Return whether an agent may take a thread. Its share shrinks as the worker fills, so some threads stay idle."""
    thread_count = settings.COMPASS_WORKER_THREADS
    idle_count = thread_count - math.ceil(thread_count * RESERVED_THREAD_RATIO) - total_pass_count
    return agent_pass_count == 0 or agent_pass_count < PASSES_PER_IDLE_THREAD * idle_count


def _list_oldest(ready: QuerySet[Timer], agent_id: int, limit: int) -> list[Candidate]:
    rows = ready.filter(agent=agent_id).order_by("due_at")[:limit]
    fields = ("pk", "agent", "conversation", "tries", "conversation__message_count")
    return list(itertools.starmap(Candidate, rows.values_list(*fields)))


def _limit_batch(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the first of `candidates`, and those of the others that fit the limits of a batch.

    A retry runs alone: if its conversation kills the worker, no other timer loses a try.
    """
    if len(candidates) <= 1 or candidates[0].tries:
        return list(candidates[:1])
    short_ids = [row.conversation_id for row in candidates if row.message_count <= MAX_BATCH_MESSAGES]
    traces = Trace.objects.filter(conversation__in=short_ids).values_list("conversation")
    bytes_by_conversation_id = dict(traces.annotate(byte_count=Sum(Length("packed_body"))))
    batch: list[Candidate] = []
    message_count = byte_count = 0
    for candidate in candidates:
        trace_bytes = bytes_by_conversation_id.get(candidate.conversation_id, 0)
        fits = (
            message_count + candidate.message_count <= MAX_BATCH_MESSAGES
            and byte_count + trace_bytes <= MAX_BATCH_TRACE_BYTES
        )
        if not batch or (fits and not candidate.tries):
            batch.append(candidate)
            message_count += candidate.message_count
            byte_count += trace_bytes
    return batch
