"""Counters that a request increments in memory. `flush_counters` adds them to the database every few seconds."""

import collections
import threading
from functools import partial

from django.apps import apps
from django.db import OperationalError, transaction
from django.db.models import F
from django.utils import timezone

from conversations.db.transactions import open_write_transaction
from conversations.models import Counter

_pending_counts: collections.Counter[tuple[str, int | None, str]] = collections.Counter()
_lock = threading.Lock()


def increment_counter(name: str, agent_id: int | None = None, label: str = "", amount: int = 1) -> None:
    """Add `amount` to a counter. Inside a transaction, the increment applies only on commit."""
    if amount > 0:
        add_count = partial(_add_pending_counts, {(name, agent_id, str(label)): amount})
        if transaction.get_connection().in_atomic_block:
            transaction.on_commit(add_count)
        else:
            add_count()


def flush_counters() -> None:
    """Add the pending counts to the `Counter` rows. On `OperationalError`, keep them for the next flush."""
    with _lock:
        counts = dict(_pending_counts)
        _pending_counts.clear()
    if not counts:
        return
    try:
        with open_write_transaction("counters"):
            # A restore may have replaced the agents since the counts were incremented.
            agent_ids = {None, *apps.get_model("conversations.Agent").objects.values_list("pk", flat=True)}
            for (name, agent_id, label), amount in counts.items():
                if agent_id not in agent_ids:
                    continue
                lookup = {"name": name, "agent_id": agent_id, "label": label}
                if not Counter.objects.filter(**lookup).update(total=F("total") + amount, counted_at=timezone.now()):
                    Counter.objects.create(**lookup, total=amount)
    except OperationalError:
        _add_pending_counts(counts)
        raise


def _add_pending_counts(amounts: dict[tuple[str, int | None, str], int]) -> None:
    with _lock:
        _pending_counts.update(amounts)
