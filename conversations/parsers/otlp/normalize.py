"""Population of a span's fields from its attributes and events, using the tables in `conventions`."""

import re
from functools import lru_cache
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_value, looks_like_json, parse_embedded_json
from conversations.parsers.messages.parser import MESSAGE_LIST_KEYS, detect_role
from conversations.parsers.otlp.continuation import uses_message_thread
from conversations.parsers.otlp.conventions import (
    ANTHROPIC,
    CONVENTIONS,
    GENAI,
    LANGSMITH,
    MLFLOW,
    classify_content_key,
)
from conversations.parsers.otlp.events import Event, mark_control_flow, merge_events_into_attributes
from conversations.parsers.otlp.gaps import REDACTED_CONTENT_GAP, TRUNCATED_CONTENT_GAP, parse_or_mark_truncated
from conversations.parsers.otlp.identifiers import is_placeholder, normalize_identifier, read_metadata_identifiers
from conversations.parsers.otlp.messages import MessageReader
from conversations.parsers.otlp.model_content import coerce_to_list, is_request_builder, read_model_content
from conversations.parsers.otlp.spans import Span, SpanKind

REDACTED = "__REDACTED__"
MAX_FLATTENED_DEPTH = 12
FINISH_REASONS = {
    **dict.fromkeys(["tool_call", "tool-calls", "tool_use", "function_call"], "tool_calls"),
    **dict.fromkeys(["end_turn", "stop_sequence"], "stop"),
    **dict.fromkeys(["max_tokens", "max_output_tokens"], "length"),
    "content-filter": "content_filter",
}

# Maps each known attribute key to its priority (lowest first) and its field name.
_RANK_AND_FIELD_BY_KEY = {
    key: (rank, name)
    for rank, (key, name) in enumerate(
        (key, name) for convention in CONVENTIONS for name, keys in convention.keys.items() for key in keys
    )
}
_FLATTENED_PREFIXES = [key for key in _RANK_AND_FIELD_BY_KEY if key.endswith(".")]
_KIND_ATTRIBUTES = [(convention, key, kinds) for convention in CONVENTIONS for key, kinds in convention.kinds.items()]
# A span with two conventions duplicates these large fields, so only the first value is kept.
_DUPLICATED_FIELDS = ("inputs", "outputs", "tools", "system")
_IDENTIFIER_FIELDS = {"conversation", "end_user", "model", "response_id", "tool", "call_id"}
_PERSONAL_ID_FIELDS = ("conversation", "end_user")
_MESSAGE_FIELDS = {*_DUPLICATED_FIELDS, "response_text", "calls", "parameters"}
_USAGE_KEYS = {
    "input_tokens": ("input_tokens", "prompt_tokens", "input", "promptTokens"),
    "output_tokens": ("output_tokens", "completion_tokens", "output", "completionTokens"),
}
# Attributes by which an SDK reports a failure, removed content or further IDs.
_SDK_REPORT_KEYS = {
    *("gen_ai.tool.status", "langfuse.observation.level", "anthropic.content.truncated", "logfire.scrubbed"),
    "metadata",
}
_SCRUBBED_TEXT = re.compile(r"\[Scrubbed due to [^\]]*\]")


def normalize_span(span: Span, events: list[Event]) -> Span:
    """Populate the fields of `span` in place from its attributes and `events`, and return it."""
    if events:
        merge_events_into_attributes(span, events)
    if events or span.error:
        mark_control_flow(span, events)
    has_kind = _read_kind(span)
    values_by_field, keys_by_field = _extract_known_attributes(span)
    _read_simple_fields(span, values_by_field)
    if not has_kind:
        span.kind = _infer_kind(span, values_by_field)
    elif span.kind == SpanKind.MODEL and is_request_builder(span, values_by_field):
        span.kind = SpanKind.OTHER
        return span
    if span.kind == SpanKind.MODEL or not _MESSAGE_FIELDS.isdisjoint(values_by_field):
        for name in filter(values_by_field.__contains__, ("inputs", "outputs")):
            values_by_field[name] = parse_or_mark_truncated(span, values_by_field[name])
            if isinstance(values_by_field[name], str) and looks_like_json(values_by_field[name]):
                span.attributes[keys_by_field[name]] = values_by_field.pop(name)
        read_model_content(span, values_by_field, keys_by_field.get("outputs", ""))
    if span.kind in (SpanKind.TOOL, SpanKind.RETRIEVAL):
        _read_tool(span, keys_by_field.get("result", ""))
    if span.error == "failed":
        span.error = to_text(span.attributes.get("error.type")) or span.error
    if not _SDK_REPORT_KEYS.isdisjoint(span.attributes):
        _read_sdk_reports(span)
    if span.system is None and span.inputs and _would_record_prompt(span, keys_by_field.get("inputs", "")):
        span.system = ""
    return span


def _read_kind(span: Span) -> bool:
    """Set `span.kind` and `span.convention` from an explicit kind attribute, and return whether one exists."""
    attributes = span.attributes
    for convention, key, kinds in _KIND_ATTRIBUTES:
        if key in attributes and (kind := kinds.get(to_text(attributes[key]).strip('"').lower())):
            is_anthropic = convention is GENAI and span.name.startswith("anthropic.messages.")
            span.kind, span.convention = kind, ANTHROPIC.name if is_anthropic else convention.name
            if kind != SpanKind.OTHER:
                del attributes[key]
            for old_key, new_key in convention.renamed_keys.items():
                if old_key in attributes and new_key not in attributes:
                    attributes[new_key] = attributes.pop(old_key)
            return True
    return False


def _read_simple_fields(span: Span, values_by_field: dict[str, Any]) -> None:
    for name, value in values_by_field.items():
        if name in _IDENTIFIER_FIELDS:
            # MLflow encodes every attribute as JSON.
            is_quoted = span.convention == MLFLOW.name and isinstance(value, str) and value.startswith('"')
            setattr(span, name, normalize_identifier(parse_embedded_json(value) if is_quoted else value))
        elif name in _USAGE_KEYS:
            setattr(span, name, _parse_token_count(value))
    if "usage" in values_by_field:
        usage = span.attributes["usage"] = parse_embedded_json(values_by_field["usage"])
        for name in _USAGE_KEYS.keys() - values_by_field.keys():
            setattr(span, name, _parse_token_count(get_first_value(usage, *_USAGE_KEYS[name])))
    span.input, span.result = values_by_field.get("input"), values_by_field.get("result")
    if reason := values_by_field.get("finish_reason"):
        reason = to_text(reason[0] if isinstance(reason, list) else reason).lower()
        span.attributes["finish_reason"] = FINISH_REASONS.get(reason, reason)
    if "documents" in values_by_field:
        span.result = [_unwrap_document(document) for document in coerce_to_list(values_by_field["documents"])]


def _would_record_prompt(span: Span, input_key: str) -> bool:
    """Return whether the absence of a system prompt on `span` means that the call had none."""
    if span.gaps or span.dropped_attributes or span.kind != SpanKind.MODEL:
        return False
    if span.convention == ANTHROPIC.name:
        return not uses_message_thread(span)
    # Except in GenAI, the system prompt is one of the input messages.
    return input_key != "gen_ai.input.messages"


def _read_sdk_reports(span: Span) -> None:
    attributes = span.attributes
    if attributes.get("gen_ai.tool.status") == "error" or attributes.get("langfuse.observation.level") == "ERROR":
        span.error = span.error or to_text(attributes.get("langfuse.observation.status_message")) or "failed"
    if attributes.get("anthropic.content.truncated"):
        span.add_gap(TRUNCATED_CONTENT_GAP)
        span.system = span.system or None
    if "logfire.scrubbed" in attributes:
        _remove_scrubbed_content(span)
    if "metadata" in attributes:
        read_metadata_identifiers(span)


def _remove_scrubbed_content(span: Span) -> None:
    """Declare a gap if Logfire replaced content, and drop each message text that is only its placeholder."""
    if not _SCRUBBED_TEXT.search(to_text([span.system, span.inputs, span.outputs, span.input, span.result])):
        return
    span.add_gap(REDACTED_CONTENT_GAP)
    for messages in (span.inputs, span.outputs):
        messages[:] = (
            message._replace(text="") if _SCRUBBED_TEXT.fullmatch(message.text) else message for message in messages
        )
    for name in ("system", "input", "result"):
        if _SCRUBBED_TEXT.fullmatch(to_text(getattr(span, name))):
            setattr(span, name, None)


def _infer_kind(span: Span, values_by_field: dict[str, Any]) -> str:
    if "documents" in values_by_field:
        return SpanKind.RETRIEVAL
    if span.tool:
        return SpanKind.TOOL
    if "inputs" in values_by_field or "outputs" in values_by_field or (span.model and span.output_tokens):
        span.convention = GENAI.name
        return SpanKind.MODEL
    if span.input is None and span.result is None and not _read_unknown_exchange(span):
        return SpanKind.OTHER
    return SpanKind.CHAIN


def _read_unknown_exchange(span: Span) -> bool:
    """Set the input and result of `span` if an unknown convention records chat messages and an output on it."""
    attributes = span.attributes
    keys = {classify_content_key(key): key for key in sorted(filter(classify_content_key, attributes))}
    if len(keys) < 2 or '"role"' not in to_text(attributes[keys["input"]]):
        return False
    request = parse_embedded_json(attributes[keys["input"]])
    messages = get_first_value(request, *MESSAGE_LIST_KEYS) or request
    if not (isinstance(messages, list) and "user" in map(detect_role, messages)):
        return False
    span.input, span.result = attributes.pop(keys["input"]), attributes.pop(keys["output"])
    return True


def _extract_known_attributes(span: Span) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the highest-priority value and its attribute key, both by field. Other attributes stay on `span`."""
    values_by_key: dict[Any, Any] = {}
    other_attributes: dict[str, Any] = {}
    for key, value in span.attributes.items():
        if (resolved_key := _resolve_attribute_key(key)) is None or value is None:
            other_attributes[key] = value
            continue
        if value == REDACTED:
            span.add_gap(REDACTED_CONTENT_GAP)
            value = None
        parents, name = resolved_key
        if parents:
            tree = values_by_key
            for part in parents:
                if type(branch := tree.get(part)) is not dict:
                    branch = tree[part] = {}
                tree = branch
            tree[name] = value
        elif value is not None:
            values_by_key[key] = value
    values_by_field: dict[str, Any] = {}
    keys_by_field: dict[str, str] = {}
    for key in sorted(values_by_key, key=_RANK_AND_FIELD_BY_KEY.__getitem__):
        name, value = _RANK_AND_FIELD_BY_KEY[key][1], values_by_key[key]
        if key[-1] == ".":
            value = _convert_indexed_dicts(value)
        if name in _DUPLICATED_FIELDS and value == "{}":
            continue
        if name in _PERSONAL_ID_FIELDS and is_placeholder(value):
            other_attributes[key] = value
        elif name not in values_by_field or values_by_field[name] == "":
            values_by_field[name], keys_by_field[name] = value, key
        elif name not in _DUPLICATED_FIELDS and value != values_by_field[name]:
            other_attributes[key] = value
    span.attributes = other_attributes
    return values_by_field, keys_by_field


@lru_cache(maxsize=8192)
def _resolve_attribute_key(key: str) -> tuple[tuple[int | str, ...], int | str] | None:
    """Return the parents and the name of a known `key`, or None. A flattened list's prefix is the first parent."""
    if key in _RANK_AND_FIELD_BY_KEY:
        return None if key.endswith(".") else ((), key)
    for prefix in _FLATTENED_PREFIXES:
        if key.startswith(prefix):
            parts = key.removeprefix(prefix).split(".", MAX_FLATTENED_DEPTH)
            path = tuple(int(part) if part.isdecimal() and len(part) < 20 else part for part in parts)
            return ((prefix, *path[:-1]), path[-1]) if isinstance(path[0], int) else None
    return None


def _convert_indexed_dicts(tree: dict[Any, Any]) -> Any:
    """Recursively convert dicts whose keys are all integers to lists, in key order, skipping missing indexes."""
    index_count = 0
    for key, value in tree.items():
        index_count += type(key) is int
        if type(value) is dict:
            tree[key] = _convert_indexed_dicts(value)
    if not index_count:
        return tree
    if index_count == len(tree):
        return [tree[key] for key in sorted(tree)]
    return {str(key): value for key, value in tree.items()}


def _read_tool(span: Span, result_key: str) -> None:
    """Remove the wrappers that SDKs put around the input and the result of a tool or a retriever."""
    run_outputs = parse_embedded_json(span.result) if span.convention == LANGSMITH.name else None
    if isinstance(run_outputs, dict) and run_outputs.keys() in ({"output"}, {"documents"}):
        [output] = run_outputs.values()
        span.result = output if isinstance(output, list) else to_text(output)
    if span.kind == SpanKind.RETRIEVAL:
        return
    # Strands reports a tool's arguments and result with the events of a model call.
    if span.input is None and span.inputs:
        span.input = span.inputs[-1].text
    if span.result is None and span.outputs:
        span.result = span.outputs[-1].text
    span.inputs, span.outputs = [], []
    span.input = parse_or_mark_truncated(span, span.input)
    if not isinstance(result := span.result, str):
        return
    if result_key == "anthropic.tool_result.content":
        reader = MessageReader()
        span.result = reader.extract_result_text(parse_embedded_json(result))
        for gap in sorted(reader.gaps):
            span.add_gap(gap)
    elif '"tool_call_id"' in result and detect_role(parse_embedded_json(result)) == "tool":
        # A LangChain tool returns a complete tool message.
        for message in MessageReader().parse_messages(parse_embedded_json(result), "tool")[:1]:
            span.result, span.call_id = message.text, span.call_id or message.call_id
            span.error = span.error or ((message.text or "failed") if message.failed else "")
    elif result.startswith('{"blocks"') and get_first_value(content := parse_embedded_json(result), "tool_name"):
        # LlamaIndex adds the arguments, which must not count as a result.
        span.result = MessageReader().extract_text(content["blocks"])
    elif result.startswith('"'):
        span.result = parse_embedded_json(result)
    elif not result.rstrip().endswith(("}", "]")):
        parse_or_mark_truncated(span, result)


def _unwrap_document(document: Any) -> Any:
    """Remove the `{"document": ...}` wrapper that OpenInference adds."""
    return document["document"] if isinstance(document, dict) and document.keys() == {"document"} else document


def _parse_token_count(value: Any) -> int | None:
    if isinstance(value, str) and value.isdecimal() and len(value) < 11:
        value = int(value)
    return int(value) if type(value) in (int, float) and 0 <= value < 2**31 else None
