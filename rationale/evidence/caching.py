"""Cache values computed from a text across conversations, because prompts and tool results recur."""

from collections.abc import Callable
from functools import lru_cache
from threading import Lock
from typing import TypeVar

from cachetools import LRUCache, cached

# The limit is in characters, not entries, because a prompt may have a large section that changes on every turn.
MAX_CACHED_CHARACTERS = 1_000_000
ENTRY_OVERHEAD = 100
MAX_RECENT_TEXTS, MAX_RECENT_TEXT_LENGTH = 64, 5_000

ResultT = TypeVar("ResultT")


def cache_by_text(function: Callable[[str], ResultT]) -> Callable[[str], ResultT]:
    """Wrap `function` in a thread-safe LRU cache that is bounded by the total length of its arguments."""

    @cached(LRUCache(MAX_CACHED_CHARACTERS, getsizeof=lambda entry: entry[0]), key=lambda text: text, lock=Lock())
    def compute_with_size(text: str) -> tuple[int, ResultT]:
        return len(text) + ENTRY_OVERHEAD, function(text)

    # A hit in `lru_cache` costs a tenth of one in `cachetools`, and every reply reads each section of its prompt.
    compute_recent = lru_cache(maxsize=MAX_RECENT_TEXTS)(compute_with_size)
    return lambda text: (compute_recent if len(text) <= MAX_RECENT_TEXT_LENGTH else compute_with_size)(text)[1]
