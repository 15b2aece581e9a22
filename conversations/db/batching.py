from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from conversations.db.transactions import pause_between_transactions

T = TypeVar("T")

# Well below either database's limit on parameters per statement.
IN_CLAUSE_SIZE = 10_000


def iter_batches(items: Iterable[T], size: int = IN_CLAUSE_SIZE) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def iter_write_batches(
    items: Iterable[T], max_weight: float, get_weight: Callable[[T], float] = lambda item: 1
) -> Iterator[list[T]]:
    """Yield batches for bulk work to write, pausing after each full one. A batch ends on reaching `max_weight`."""
    batch: list[T] = []
    weight = 0.0
    for item in items:
        batch.append(item)
        weight += get_weight(item)
        if weight >= max_weight:
            yield batch
            pause_between_transactions()
            batch, weight = [], 0
    if batch:
        yield batch
