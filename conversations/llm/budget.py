"""Model prices, spend records and the daily spending cap."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date
from functools import partial

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from conversations.counters import increment_counter
from conversations.db.transactions import open_write_transaction
from conversations.llm.exceptions import SpendingCapError
from conversations.models import Spend

# Multiples of the input price, for the provider's default cache lifetime of five minutes.
CACHE_WRITE_PRICE_RATIO = 1.25
CACHE_READ_PRICE_RATIO = 0.1

_deferred_updates: ContextVar[list[Callable[[], int]] | None] = ContextVar("deferred_updates", default=None)


def calculate_cost(
    model: str, input_tokens: int, output_tokens: int, *, cache_write_tokens: int = 0, cache_read_tokens: int = 0
) -> float:
    """Return the cost in dollars. A `model` without a configured price is charged the highest prices.

    `input_tokens` excludes `cache_write_tokens` and `cache_read_tokens`, as it does in the provider's usage report.
    """
    prices = settings.COMPASS_PRICES
    input_price, output_price = prices.get(model) or map(max, zip(*prices.values(), strict=True))
    cache_tokens = cache_write_tokens * CACHE_WRITE_PRICE_RATIO + cache_read_tokens * CACHE_READ_PRICE_RATIO
    return ((input_tokens + cache_tokens) * input_price + output_tokens * output_price) / 1e6


def get_daily_spend() -> float:
    return sum(spend.cost for spend in _list_spend_rows(timezone.localdate()))


def reserve_spend(purpose: str, model: str, amount: float) -> Spend:
    """Reserve `amount`, a call's maximum cost, before the call, so that concurrent calls cannot exceed the cap."""
    day = timezone.localdate()
    with open_write_transaction("spend"):
        flush_deferred_spend()
        rows = _list_spend_rows(day)
        if sum(row.cost for row in rows) + amount <= settings.COMPASS_DAILY_SPEND_CAP:
            for row in rows:
                if (row.purpose, row.model) == (purpose, model):
                    Spend.objects.filter(pk=row.pk).update(calls=F("calls") + 1, cost=F("cost") + amount)
                    return row
            return Spend.objects.create(day=day, purpose=purpose, model=model, calls=1, cost=amount)
    increment_counter("cap_refusals")
    raise SpendingCapError(settings.COMPASS_DAILY_SPEND_CAP)


def finalize_spend(
    reservation: Spend, cost_correction: float, input_tokens: int, output_tokens: int, failure: str
) -> None:
    """Add a finished call's `cost_correction`, tokens and `failure` to the day of its `reservation`."""
    update_row = partial(
        Spend.objects.filter(pk=reservation.pk).update,
        cost=F("cost") + cost_correction,
        input_tokens=F("input_tokens") + input_tokens,
        output_tokens=F("output_tokens") + output_tokens,
        **({"failures": F("failures") + 1, "last_failure": failure[:200]} if failure else {}),
    )
    if (updates := _deferred_updates.get()) is not None:
        updates.append(update_row)
        return
    with open_write_transaction():
        update_row()


@contextmanager
def defer_spend_updates() -> Iterator[None]:
    """Postpone `finalize_spend` until `flush_deferred_spend` or the end of the block, so that it can share a commit.

    The cap holds meanwhile, because the call's maximum cost stays reserved.
    """
    token = _deferred_updates.set([])
    try:
        yield
    finally:
        try:
            flush_deferred_spend()
        finally:
            _deferred_updates.reset(token)


def flush_deferred_spend() -> None:
    if updates := _deferred_updates.get():
        with open_write_transaction():
            while updates:
                updates.pop()()


def _list_spend_rows(day: date) -> list[Spend]:
    return list(Spend.objects.filter(day=day))
