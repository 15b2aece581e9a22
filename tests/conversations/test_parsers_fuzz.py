"""Seeded fuzz tests: mutated input produces a turn or a descriptive error, never an unhandled exception."""

import copy
import json
import random

import pytest

from conversations.exceptions import InvalidInputError, add_error_context
from conversations.ingestion.file_import import IMPORT_FORMATS
from conversations.models import Trace
from conversations.selectors import serialize_traces
from tests.support import span_conventions
from tests.support.mutation import mutate_value
from tests.support.span_shapes import SHAPE_BUILDERS
from tests.support.spans import build_export_request, build_turn_spans, encode_any_value, encode_protobuf
from tests.support.turns import build_turn_json

ROUND_COUNT = 100
SPAN_BUILDERS = [
    span_conventions.build_openinference_spans,
    span_conventions.build_openllmetry_spans,
    span_conventions.build_vercel_spans,
    span_conventions.build_google_adk_spans,
    span_conventions.build_langfuse_spans,
    span_conventions.build_langsmith_spans,
    span_conventions.build_mlflow_spans,
    *SHAPE_BUILDERS,
]
SPAN_BUILDERS += [span_conventions.build_event_spans, build_turn_spans]


def build_mutated_spans(rng, trace_id):
    first_spans = rng.choice(SPAN_BUILDERS)()
    spans = [span | {"traceId": trace_id} for span in first_spans + rng.choice([list, *SPAN_BUILDERS])()]
    for number, span in enumerate(spans[len(first_spans) :], start=11):
        span |= {"spanId": f"{number:016x}", "parentSpanId": f"{rng.randrange(number + 2):016x}"}
    pairs = [pair for span in spans for container in (span, *span["events"]) for pair in container["attributes"]]
    for pair in rng.sample(pairs, min(len(pairs), rng.randint(1, 8))):
        if rng.random() < 0.2:
            pair["key"] = rng.choice(pairs)["key"] + rng.choice(["", "", ".0", ".x"])
        else:
            value = mutate_value(pair["value"].get("stringValue"), rng)
            pair["value"] = encode_any_value(
                json.dumps(value) if rng.random() < 0.3 and not isinstance(value, str) else value
            )
    return spans


def post_traces(api, body, content_type="application/json"):
    return api.generic("POST", "/v1/traces", body if isinstance(body, bytes) else json.dumps(body), content_type)


def test_post_traces_accepts_all_spans_with_mutated_attributes(api):
    rng = random.Random(1)
    for number in range(1, ROUND_COUNT):
        spans = [
            span for trace_index in range(5) for span in build_mutated_spans(rng, f"{number:016x}{trace_index:016x}")
        ]
        rng.shuffle(spans)
        for batch in (spans[::2], spans[1::2]):
            assert post_traces(api, build_export_request(batch)).json() == {}, number
    assert len(serialize_traces(Trace.objects.all())) > ROUND_COUNT


def test_post_traces_accepts_or_explains_mutated_request(api):
    rng = random.Random(2)
    for number in range(1, ROUND_COUNT):
        body = build_export_request(build_turn_spans(f"{number:032x}"))
        encoded = bytearray(encode_protobuf(body))
        encoded[rng.randrange(len(encoded))] = rng.randrange(256)
        for response in (
            post_traces(api, mutate_value(body, rng)),
            post_traces(api, bytes(encoded), "application/x-protobuf"),
        ):
            assert response.status_code == 200 or (response.status_code == 400 and len(response.content) > 20), number


TOOL_CALL = {"id": "1", "name": "f", "arguments": {}}
TRANSCRIPT = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}, {"role": "assistant", "content": "Hello"}]
OPENAI_MESSAGES = [
    {"role": "assistant", "tool_calls": [{"id": "1", "function": TOOL_CALL}]},
    {"role": "tool", "content": "3"},
]
ANTHROPIC_MESSAGES = [
    {"role": "assistant", "content": [{"type": "tool_use", **TOOL_CALL}]},
    {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "image", "source": {"type": "url"}}]}]},
]
SIMULATION = {
    "task_id": "1",
    "messages": [{"role": "assistant", "tool_calls": [TOOL_CALL], "usage": {"prompt_tokens": 1}}],
}


@pytest.mark.parametrize(
    "record",
    [
        {"id": "c", "messages": TRANSCRIPT + OPENAI_MESSAGES},
        {"system": "Hi", "messages": TRANSCRIPT + ANTHROPIC_MESSAGES},
        {"task_id": 1, "traj": TRANSCRIPT + OPENAI_MESSAGES},
        {"info": {"environment_info": {"policy": "Hi"}}, "simulations": [SIMULATION]},
        build_turn_json(),
    ],
    ids=["openai", "anthropic", "tau-bench", "tau2", "turn"],
)
def test_import_formats_parse_or_explain_mutated_record(record):
    rng, error_messages = random.Random(3), []
    for _ in range(4 * ROUND_COUNT):
        mutated_record = mutate_value(copy.deepcopy(record), rng)
        import_format = next(
            (
                candidate
                for candidate in IMPORT_FORMATS
                if isinstance(mutated_record, dict) and candidate.matches_record(mutated_record)
            ),
            None,
        )
        try:
            with add_error_context():
                import_format and import_format.parse_record(mutated_record, "shop")
        except InvalidInputError as error:
            error_messages.append(str(error))
    assert len(error_messages) > ROUND_COUNT / 2
    assert all(error_messages)
