"""Test that the cost of intake grows no faster than the request."""

import pytest

from conversations.ingestion.service import MAX_AGENTS_PER_REQUEST
from conversations.models import Agent
from tests.support.query_cost import count_sqlite_instructions
from tests.support.spans import build_export_request, build_turn_spans
from tests.support.turns import build_turn_json


def test_post_turns_rejects_too_many_agents(api):
    turns = [build_turn_json(agent=f"agent-{index}") for index in range(MAX_AGENTS_PER_REQUEST + 1)]
    response = api.post("/api/v1/turns/", turns)
    assert response.status_code == 413
    assert f"at most {MAX_AGENTS_PER_REQUEST} agents" in response.json()["detail"]
    assert not Agent.objects.filter(slug__startswith="agent-").exists()


def build_turn_requests(size, get_overrides):
    return [("/api/v1/turns/", [build_turn_json(f"{size}-{index}", **get_overrides(index)) for index in range(size)])]


def build_span_requests(size):
    """Return a request with `size` traces that each become a turn, and one that rebuilds all of them."""
    traces = [[span | {"traceId": f"{size:016x}{index:016x}"} for span in build_turn_spans()] for index in range(size)]
    late_spans = [spans[0] | {"spanId": "f" * 16} for spans in traces]
    spans = [span for spans in traces for span in spans]
    return [
        ("/v1/traces", build_export_request(batch, **{"service.name": f"a{size}"})) for batch in (spans, late_spans)
    ]


REQUEST_BUILDERS = {
    "new_agents": lambda size: build_turn_requests(size, lambda index: {"agent": f"a{size}-{index}"}),
    "new_conversations": lambda size: build_turn_requests(size, lambda index: {"conversation": f"c{size}-{index}"}),
    "repeated_conversation": lambda size: build_turn_requests(size, lambda index: {"conversation": f"c{size}"}) * 2,
    "rebuilt_traces": build_span_requests,
}


@pytest.mark.sqlite_only
@pytest.mark.parametrize("shape", REQUEST_BUILDERS)
def test_intake_database_cost_is_linear(api, shape):
    def send_requests(size):
        for path, body in REQUEST_BUILDERS[shape](size):
            assert api.post(path, body).status_code in (200, 201)

    small_count, large_count = (count_sqlite_instructions(lambda size=size: send_requests(size)) for size in (20, 100))
    assert large_count < 6 * small_count
