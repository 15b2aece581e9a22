"""Cache slow aggregates, so that pages load quickly regardless of the database size."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Hashable
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.core.cache import caches
from django.db import connection
from django.utils import timezone

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")

CACHE_ALIAS = "figures"
# A result that is computed faster than this is not cached.
CACHE_THRESHOLD_SECONDS = 0.1
REFRESH_AFTER = timedelta(minutes=1)
# An older entry would mislead, for example after an idle night, so the next request waits for a new result.
EXPIRE_AFTER = timedelta(hours=1)


def get_or_compute(key: Hashable, compute: Callable[[], ResultT]) -> tuple[ResultT, datetime | None]:
    """Return the result of `compute`, and the time at which it was computed if it comes from the cache.

    `repr(key)` must identify every input of `compute`, including the agents that the user may see.
    The result must hold no recorded text, because erasure does not clear the cache.
    """
    cache_key = hashlib.sha256(repr(key).encode()).hexdigest()
    cache = caches[CACHE_ALIAS]
    if (entry := cache.get(cache_key)) is None:
        return _compute_and_cache(cache_key, compute), None
    value, computed_at = entry
    lock_key = f"{cache_key}:refreshing"
    if timezone.now() - computed_at >= REFRESH_AFTER and cache.add(lock_key, True, EXPIRE_AFTER.total_seconds()):
        threading.Thread(
            target=_refresh_entry, args=[cache_key, lock_key, compute], name="figures", daemon=True
        ).start()
    return value, computed_at


def _compute_and_cache(cache_key: str, compute: Callable[[], ResultT]) -> ResultT:
    computed_at, start_time = timezone.now(), time.monotonic()
    value = compute()
    if time.monotonic() - start_time > CACHE_THRESHOLD_SECONDS:
        caches[CACHE_ALIAS].set(cache_key, (value, computed_at), EXPIRE_AFTER.total_seconds())
    else:
        caches[CACHE_ALIAS].delete(cache_key)
    return value


def _refresh_entry(cache_key: str, lock_key: str, compute: Callable[[], Any]) -> None:
    try:
        _compute_and_cache(cache_key, compute)
    except Exception:
        logger.exception("Failed to refresh cache entry %s", cache_key)
    finally:
        caches[CACHE_ALIAS].delete(lock_key)
        connection.close()
