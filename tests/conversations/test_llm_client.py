from contextlib import suppress

import pytest
from django.db.models import Sum
from pydantic import BaseModel

from conversations.db.concurrency import map_concurrently
from conversations.llm import client
from conversations.llm.budget import calculate_cost, defer_spend_updates, finalize_spend, get_daily_spend, reserve_spend
from conversations.llm.exceptions import ModelError, SpendingCapError
from conversations.models import Spend
from tests.support.claude import build_error_response, build_model_response

pytestmark = pytest.mark.django_db


class Colour(BaseModel):
    name: str


def generate_colour():
    return client.generate_structured_output("test", "Name a colour.", "Any.", Colour)


def test_generate_structured_output_returns_sanitized_model(claude):
    claude.queue_responses(build_model_response({"name": "re\0d"}))
    assert generate_colour().value == Colour(name="re␀d")


def test_generate_structured_output_sends_output_schema(claude):
    claude.queue_responses(build_model_response({"name": "red"}))
    generate_colour()
    assert claude.requests[0]["output_config"]["format"]["schema"]["required"] == ["name"]


def test_generate_structured_output_records_spend(claude):
    claude.queue_responses(build_model_response({"name": "red"}))
    generate_colour()
    spend = Spend.objects.get()
    assert spend.calls == 1
    assert spend.input_tokens == 1000
    assert spend.output_tokens == 100
    assert spend.cost == pytest.approx(0.003)


def test_generate_structured_output_prices_cache_writes_and_reads(claude):
    usage = {"cache_creation_input_tokens": 2000, "cache_read_input_tokens": 10_000}
    claude.queue_responses(build_model_response({"name": "red"}, **usage))
    assert generate_colour().input_tokens == 13_000
    assert get_daily_spend() == pytest.approx(0.003 + 0.005 + 0.002)


def test_generate_structured_output_reserves_price_of_cache_write(claude, settings):
    settings.COMPASS_DAILY_SPEND_CAP = 0.24  # The prefix costs $0.20 as plain input and $0.25 as a cache write.
    with pytest.raises(SpendingCapError):
        client.generate_structured_output("test", "", "Any.", Colour, cached_prefixes=["x" * 300_000])


@pytest.mark.parametrize(
    ("response", "retryable", "retry_after"),
    [
        (build_model_response({"name": "red"}, stop_reason="max_tokens"), True, 0),
        (build_model_response({"name": "red"}, stop_reason="refusal"), True, 0),
        (build_model_response("Let me think about this one."), True, 0),
        (build_model_response({"colour": "red"}), True, 0),
        ((200, {"hello": "proxy"}, {}), True, 0),
        ((200, ["proxy"], {}), True, 0),
        (build_error_response(429, {"retry-after": "7"}), True, 7),
        (build_error_response(529), True, 0),
        (build_error_response(401), False, 0),
    ],
)
def test_generate_structured_output_raises_on_invalid_response_without_retrying(
    claude, response, retryable, retry_after
):
    claude.queue_responses(response)
    with pytest.raises(ModelError) as error_info:
        generate_colour()
    assert error_info.value.retryable == retryable
    assert error_info.value.retry_after == retry_after
    assert len(claude.requests) == 1
    assert Spend.objects.get().last_failure == str(error_info.value)


def test_generate_structured_output_records_cost_on_timeout(claude, settings):
    settings.COMPASS_MODEL_TIMEOUT_SECONDS, claude.delay = 0.1, 1
    with pytest.raises(ModelError, match="in time"):
        generate_colour()
    assert Spend.objects.get().cost > 0


def test_generate_structured_output_sends_no_request_above_spending_cap(claude, settings):
    settings.COMPASS_DAILY_SPEND_CAP = 0.022
    claude.queue_responses(build_model_response({"name": "red"}))
    generate_colour()
    with pytest.raises(SpendingCapError):
        generate_colour()
    assert len(claude.requests) == 1


def test_reserve_spend_enforces_cap_on_concurrent_calls(transactional_db, settings):
    settings.COMPASS_DAILY_SPEND_CAP = 10

    def record_call(index):
        with suppress(SpendingCapError):
            finalize_spend(reserve_spend(f"purpose {index % 2}", "model", 1), 0, 100, 10, "")

    list(map_concurrently(record_call, range(16), thread_count=4))
    assert Spend.objects.aggregate(Sum("calls"), Sum("input_tokens")) == {"calls__sum": 10, "input_tokens__sum": 1000}
    assert get_daily_spend() == 10
    assert Spend.objects.count() == 2


def test_deferred_spend_stays_reserved_until_next_reservation_or_end_of_block(db, settings):
    settings.COMPASS_DAILY_SPEND_CAP = 10
    with suppress(ValueError), defer_spend_updates():
        finalize_spend(reserve_spend("rationale", "model", 8), -7, 100, 10, "")
        reserved_spend = get_daily_spend()
        finalize_spend(reserve_spend("rationale", "model", 8), -6, 100, 10, "")
        raise ValueError
    assert (reserved_spend, get_daily_spend(), Spend.objects.get().input_tokens) == (8, 3, 200)


def test_calculate_cost_uses_highest_prices_for_unknown_model(settings):
    settings.COMPASS_PRICES = {"cheap": [1, 9], "expensive": [5, 2]}
    assert calculate_cost("other", 10**6, 10**6) == 14


@pytest.fixture
def sdk_environment(claude, monkeypatch):
    """Set the SDK's own environment variables, which Compass must ignore."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unrelated")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "unrelated")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-proxy-key: unrelated")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{claude.url}/unrelated")


def test_client_ignores_sdk_environment_variables(claude, sdk_environment):
    claude.queue_responses(build_model_response({"name": "red"}))
    generate_colour()
    assert "unrelated" not in str(claude.headers)


def test_client_does_not_fall_back_to_sdk_api_key(sdk_environment, settings):
    settings.COMPASS_ANTHROPIC_API_KEY = ""
    with pytest.raises(ModelError, match="not set"):
        generate_colour()
