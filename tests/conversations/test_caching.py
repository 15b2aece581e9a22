from datetime import timedelta
from itertools import count

import pytest
from django.core.cache import cache, caches

from conversations import caching
from tests.support.polling import wait_until


@pytest.fixture
def always_cache(monkeypatch):
    monkeypatch.setattr(caching, "CACHE_THRESHOLD_SECONDS", -1)
    yield
    caches[caching.CACHE_ALIAS].clear()


def test_get_or_compute_does_not_cache_fast_result():
    compute = count(1).__next__
    assert [caching.get_or_compute("quick", compute) for _ in range(2)] == [(1, None), (2, None)]


def test_get_or_compute_caches_slow_result_with_timestamp(always_cache):
    compute = count(1).__next__
    assert caching.get_or_compute("slow", compute) == (1, None)
    value, computed_at = caching.get_or_compute("slow", compute)
    assert value == 1
    assert computed_at is not None


def test_get_or_compute_returns_stale_result_and_refreshes_in_background(always_cache, monkeypatch):
    monkeypatch.setattr(caching, "REFRESH_AFTER", timedelta(0))
    compute = count(1).__next__
    caching.get_or_compute("stale", compute)
    assert caching.get_or_compute("stale", compute)[0] == 1
    assert wait_until(lambda: caching.get_or_compute("stale", compute)[0] > 2)


def test_get_or_compute_recomputes_expired_result(always_cache, monkeypatch):
    monkeypatch.setattr(caching, "EXPIRE_AFTER", timedelta(0))
    compute = count(1).__next__
    assert [caching.get_or_compute("expired", compute) for _ in range(2)] == [(1, None), (2, None)]


def test_get_or_compute_caches_each_agent_set_separately(always_cache):
    agent_sets = [True, (), (1,), (1, 2), (12,)]
    compute = count(1).__next__
    values = [caching.get_or_compute(("coverage", agents), compute)[0] for agents in agent_sets * 2]
    assert values == [1, 2, 3, 4, 5] * 2


def test_get_or_compute_does_not_evict_rate_limit_counters(always_cache):
    cache.set("counter", 1)
    for index in range(1000):
        caching.get_or_compute(index, int)
    assert cache.get("counter") == 1
