from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextvars import copy_context
from typing import TypeVar

from django.db import connection

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def release_connection() -> None:
    """Return this thread's PostgreSQL connection to the small shared pool. Call this before a long wait."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()


def check_connection_pool() -> None:
    """Discard dead connections. After PostgreSQL restarts, a request would otherwise try each one, with backoff."""
    if pool := getattr(connection, "pool", None):
        pool.check()


def map_concurrently(
    function: Callable[[ItemT], ResultT], items: Iterable[ItemT], thread_count: int
) -> Iterator[ResultT]:
    """Yield `function(item)` in completion order. `items` is consumed as threads become idle, so it may be long."""
    if thread_count <= 1:
        yield from map(function, items)
        return

    def call_and_close_connection(item: ItemT) -> ResultT:
        try:
            return function(item)
        finally:
            connection.close()

    with ThreadPoolExecutor(thread_count) as pool:
        pending_futures: set[Future[ResultT]] = set()
        for item in items:
            pending_futures.add(pool.submit(copy_context().run, call_and_close_connection, item))
            if len(pending_futures) >= thread_count:
                release_connection()
                done_futures, pending_futures = wait(pending_futures, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done_futures)
        release_connection()
        for future in as_completed(pending_futures):
            yield future.result()
            release_connection()
