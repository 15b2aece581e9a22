import pytest
from django.db import connection

from conversations.db import transactions
from conversations.db.batching import iter_write_batches


@pytest.fixture
def sleep_durations(monkeypatch):
    durations = []
    monkeypatch.setattr(transactions.time, "sleep", durations.append)
    return durations


def test_iter_write_batches_ends_a_batch_at_max_weight(db):
    assert list(iter_write_batches([1, 9, 30, 2], 10, get_weight=float)) == [[1, 9], [30], [2]]


def test_iter_write_batches_pauses_after_full_batches_only_on_sqlite(transactional_db, sleep_durations):
    list(iter_write_batches(range(25), 10))
    assert sleep_durations == ([transactions.BULK_PAUSE_SECONDS] * 2 if connection.vendor == "sqlite" else [])


def test_iter_write_batches_does_not_pause_inside_a_transaction(transactional_db, sleep_durations):
    with transactions.open_write_transaction():
        list(iter_write_batches(range(25), 10))
    assert sleep_durations == []
