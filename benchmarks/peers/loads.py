"""OTLP loads that the shared generator lacks: a long prompt that varies, and the airline conversations."""

import json
import random
import time
from itertools import pairwise

from benchmarks.live import AIRLINE_PATH
from benchmarks.measurement import import_load_generator, require_shared_path
from conversations.db.batching import iter_batches

load_generator = import_load_generator()


def build_batches(turns, batch_size):
    """Encode `turns`, each a list of spans, as OTLP requests of `batch_size` turns."""
    batches = []
    for chunk in iter_batches(turns, batch_size):
        request = load_generator.otlp.ExportTraceServiceRequest()
        resource = request.resource_spans.add()
        resource.resource.attributes.extend(load_generator.key_values({"service.name": "otlp-load"}))
        (spans := resource.scope_spans.add().spans).extend(span for turn in chunk for span in turn)
        batches.append(load_generator.Batch(request.SerializeToString(), len(chunk), len(spans)))
    return batches


def build_long_prompt_batches(turn_count):
    """Build the generator's turns with a 90 KB prompt that has a different caller number in the middle of each."""
    prompt, first_ns = load_generator.prose(random.Random("prompt"), 90_000), time.time_ns() - turn_count * 10**9

    def build_turn(index):
        varied_prompt = f"{prompt[:45_000]} The caller is number {index * 7919}. {prompt[45_000:]}"
        return load_generator.build_turn(3, index, varied_prompt, first_ns + index * 10**9)

    return build_batches(map(build_turn, range(turn_count)), 10)


def build_airline_batches():
    """Encode the airline conversations as OpenInference spans. Each model call repeats the history, as SDKs do."""
    return build_batches(_iter_airline_turns(), 20)


def _iter_airline_turns():
    rng, start_ns = random.Random("airline"), time.time_ns() - 3600 * 10**9
    for record_index, record in enumerate(json.loads(require_shared_path(AIRLINE_PATH).read_text())):
        system_message, *messages = record["traj"]
        user_indexes = [index for index, message in enumerate(messages) if message["role"] == "user"]
        for start, end in pairwise([*user_indexes, len(messages)]):
            if messages[end - 1]["role"] == "assistant" and messages[end - 1]["content"]:
                steps = [
                    _build_step_attributes(system_message["content"], messages[: index + 1])
                    for index in range(start + 1, end)
                ]
                root_attributes = load_generator.agent_attrs(
                    messages[start]["content"], messages[end - 1]["content"], False
                )
                start_ns += 10**9
                yield list(_build_spans(rng, [*steps, root_attributes], f"airline-{record_index}", start_ns))


def _build_step_attributes(prompt, messages):
    *earlier_messages, last_message = messages
    if last_message["role"] == "tool":
        call = next(call for message in reversed(earlier_messages) for call in message.get("tool_calls") or [])
        return load_generator.tool_attrs(
            call["function"]["name"], call["function"]["arguments"], last_message["content"], False
        )
    history = [(message["role"], message["content"] or "") for message in earlier_messages]
    return load_generator.llm_attrs(prompt, history, last_message["content"] or "", False)


def _build_spans(rng, attributes, conversation, start_ns):
    """Yield one trace with a span for each item of `attributes`. The last item is the root span."""
    trace_id, root_id = rng.randbytes(16), rng.randbytes(8)
    for index, span_attributes in enumerate(attributes, start=1):
        is_root = index == len(attributes)
        yield load_generator.Span(
            trace_id=trace_id,
            span_id=root_id if is_root else rng.randbytes(8),
            parent_span_id=b"" if is_root else root_id,
            name=span_attributes.get("tool.name", span_attributes["openinference.span.kind"]),
            start_time_unix_nano=start_ns + (0 if is_root else index * 10**6),
            end_time_unix_nano=start_ns + (index + 1) * 10**6,
            attributes=load_generator.key_values(span_attributes | {"session.id": conversation}),
        )
