"""Population of a span's system prompt, messages, tools and settings from the values of its attributes."""

from collections.abc import Callable
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_value, looks_like_json, parse_embedded_json
from conversations.parsers.otlp.gaps import parse_or_mark_truncated
from conversations.parsers.otlp.identifiers import normalize_identifier
from conversations.parsers.otlp.messages import MessageReader, parse_tool_call
from conversations.parsers.otlp.responses import join_chunks, mark_reasoning
from conversations.parsers.otlp.spans import OBJECT_REPR, ModelMessage, Span, SpanKind
from conversations.schemas import UNCERTAIN_REPLY_GAP

# The keys of a provider's request that hold content. The others are settings.
_CONTENT_KEYS = {
    *("messages", "contents", "input", "prompt", "system", "instructions", "system_instruction"),
    *("tools", "functions"),
}
# Langfuse's LangChain callback appends each tool definition to the input as a tool message.
_TOOL_DEFINITION_PREFIX = '{"type": "function", "function": {'


def read_model_content(span: Span, values_by_field: dict[str, Any], output_key: str) -> None:
    """Read the request and the response of `span`. `output_key` is the attribute that its output messages came from."""
    reader = MessageReader()
    _read_request(span, values_by_field, reader)
    _read_response(span, values_by_field, reader, output_key)
    if span.kind == SpanKind.MODEL:
        # On a model call, `input` and `result` are the provider's raw JSON, which duplicates the messages.
        span.input = span.result = None
    for gap in sorted(reader.gaps):
        span.add_gap(gap)


def is_request_builder(span: Span, values_by_field: dict[str, Any]) -> bool:
    """Detect a method of a model client that is traced as a model call, but only returns the request to send."""
    if span.output_tokens or "inputs" in values_by_field or "outputs" in values_by_field:
        return False
    messages = get_first_value(parse_embedded_json(span.result), "messages")
    parsed_messages = MessageReader().parse_messages(messages, "")
    return bool(parsed_messages) and all(message.role != "assistant" for message in parsed_messages[-1:])


def coerce_to_list(value: Any) -> list[Any]:
    value = parse_embedded_json(value)
    return value if isinstance(value, list) else [] if value is None else [value]


def _read_request(span: Span, values_by_field: dict[str, Any], reader: MessageReader) -> None:
    request = values_by_field.get("inputs")
    if not request and span.kind == SpanKind.MODEL:
        request = _select_provider_json(span, "input", span.input, reader.parse_request)
    messages = reader.parse_request(request) if request else []
    system_texts = [message.text for message in messages if message.role == "system"]
    if "system" in values_by_field:
        system_texts.insert(0, reader.extract_text(parse_or_mark_truncated(span, values_by_field["system"])))
    tools, parameters = values_by_field.get("tools"), parse_embedded_json(values_by_field.get("parameters"))
    if isinstance(parameters, dict):
        instructions = parameters.pop("system", None) or parameters.pop("instructions", None)
        system_texts = system_texts or ([reader.extract_text(instructions)] if instructions else [])
        listed_tools = parameters.pop("tools", None)
        tools = tools or listed_tools
    if isinstance(request, dict) and "role" not in request and span.kind == SpanKind.MODEL:
        config = request.get("config")
        tools = tools or request.get("tools") or get_first_value(config, "tools")
        settings = {key: value for key, value in request.items() if key != "config"}
        settings |= config if isinstance(config, dict) else {}
        settings = {key: value for key, value in settings.items() if key not in _CONTENT_KEYS and value is not None}
        parameters = settings | parameters if isinstance(parameters, dict) else parameters or settings
    if parameters:
        span.attributes["parameters"] = parameters
    span.system = "\n\n".join(dict.fromkeys(filter(None, system_texts))) if system_texts else None
    span.inputs = [message for message in messages if message.role != "system"]
    definitions = []
    while span.inputs and span.inputs[-1].role == "tool" and span.inputs[-1].text.startswith(_TOOL_DEFINITION_PREFIX):
        definitions.append(span.inputs.pop().text)
    if tools := tools or definitions[::-1]:
        span.tools = _parse_tool_definitions(tools)


def _parse_tool_definitions(tools: Any) -> list[Any]:
    definitions = (
        parse_embedded_json(get_first_value(get_first_value(tool, "tool"), "json_schema") or tool)
        for tool in coerce_to_list(tools)
    )
    return [
        declaration
        for tool in definitions
        for declaration in coerce_to_list(get_first_value(tool, "function_declarations") or [tool])
    ]


def _read_response(span: Span, values_by_field: dict[str, Any], reader: MessageReader, output_key: str) -> None:
    response = values_by_field.get("outputs")
    outputs = reader.parse_response(response) if response else []
    # GenAI defines its output messages as alternatives. OpenInference also lists the items of one response this way.
    is_sequence = len(outputs) > 1 and output_key == "llm.output_messages." and not _requests_alternatives(span)
    if span.kind == SpanKind.MODEL and span.result is not None:
        # Instrumentations omit refusals, provider-run tools and the response ID from their own list of messages.
        has_content = any(message.text or message.calls for message in outputs)
        if not response:
            raw_response = _select_provider_json(span, "output", span.result, reader.parse_response)
        elif not has_content or (isinstance(span.result, str) and '"output":' in span.result):
            raw_response = parse_embedded_json(span.result)
        else:
            raw_response = None
        has_items = isinstance(get_first_value(raw_response, "output"), list)
        if raw_response and (not response or has_items or (not has_content and isinstance(raw_response, dict))):
            if raw_outputs := reader.parse_response(raw_response):
                outputs, is_sequence = raw_outputs, has_items
            span.response_id = span.response_id or normalize_identifier(get_first_value(raw_response, "id"))
    if not outputs and ("response_text" in values_by_field or "calls" in values_by_field):
        outputs = _build_flat_response(values_by_field)
    if span.kind != SpanKind.TOOL and (len(outputs) > 1 or (outputs and "<" in outputs[0].text)):
        outputs = mark_reasoning(outputs, is_sequence=is_sequence)
        if span.kind == SpanKind.MODEL and _count_answers(outputs) > 1 and not _requests_alternatives(span):
            span.add_gap(f"{UNCERTAIN_REPLY_GAP}: a model call has several answers")
    span.outputs = outputs


def _build_flat_response(values_by_field: dict[str, Any]) -> list[ModelMessage]:
    """Build the output from separate attributes for the text and the calls. Provider-run calls precede the text."""
    raw_calls = coerce_to_list(values_by_field.get("calls"))
    provider_calls, own_calls = (
        tuple(
            parse_tool_call(call) for call in raw_calls if (get_first_value(call, "providerExecuted") is True) is flag
        )
        for flag in (True, False)
    )
    answer = ModelMessage("assistant", to_text(values_by_field.get("response_text")), own_calls)
    return [ModelMessage("assistant", "", provider_calls), answer] if provider_calls else [answer]


def _requests_alternatives(span: Span) -> bool:
    count = span.attributes.get("gen_ai.request.choice.count") or get_first_value(
        span.attributes.get("parameters"), "n", "candidate_count", "candidateCount"
    )
    return type(count) is int and count > 1


def _count_answers(outputs: list[ModelMessage]) -> int:
    """Count the distinct texts after the last result of a provider-run tool."""
    start = max((index for index, message in enumerate(outputs) if message.role == "tool"), default=0)
    return len({message.text.strip() for message in outputs[start:] if message.role == "assistant"} - {""})


def _select_provider_json(
    span: Span, name: str, value: Any, parse_messages: Callable[[Any], list[ModelMessage]]
) -> Any:
    """Return the parsed `value` if it holds messages.

    Otherwise, an intact output is a structured answer and is returned as text, and anything else is kept as the
    attribute `name`.
    """
    if value is None:
        return None
    content = parse_or_mark_truncated(span, value)
    content = join_chunks(content) if name == "output" else content
    is_truncated = content is value and isinstance(content, str) and looks_like_json(content)
    messages = [] if is_truncated else parse_messages(content)
    is_repr = any(OBJECT_REPR.match(message.text) for message in messages[:1])
    if messages and not is_repr:
        return content
    if name == "output" and not (is_truncated or is_repr):
        return to_text(value)
    span.attributes[name] = value
    return None
