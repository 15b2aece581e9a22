"""OpenTelemetry GenAI: message parts, with the additions of Pydantic AI and the anthropic SDK's tracing."""

from collections.abc import Sequence
from typing import Any

from conversations.parsers.json_values import get_first_text, get_first_value
from conversations.parsers.messages.openai_chat import parse_tool_call
from conversations.parsers.messages.parts import Part, PartParser, ToolResult, build_call, build_media_parsers
from conversations.parsers.messages.vercel import unwrap_tool_output


def _parse_tool_call(part: dict[str, Any]) -> Sequence[Part]:
    call = parse_tool_call(part)
    return (call._replace(is_provider_run=True) if part.get("builtin") is True else call,)


def _parse_server_tool_call(part: dict[str, Any]) -> Sequence[Part]:
    arguments = get_first_value(part, "server_tool_call", "arguments", "args", "input")
    return (build_call(get_first_text(part, "id"), get_first_text(part, "name"), arguments, is_provider_run=True),)


def _parse_tool_response(part: dict[str, Any]) -> Sequence[Part]:
    # The schema has `response`, and the specification's example has `result`.
    response = get_first_value(part, "response", "result", "server_tool_call_response", "output", "content")
    response, failed = unwrap_tool_output(response)
    failed = failed or part.get("is_error") is True or part.get("status") == "error"
    call_id = get_first_text(part, "tool_call_id", "call_id", "id")
    return (ToolResult(call_id, get_first_text(part, "name"), response, failed),)


PARSERS_BY_TYPE: dict[str, PartParser] = {
    "tool_call": _parse_tool_call,
    "server_tool_call": _parse_server_tool_call,
    **dict.fromkeys(["tool_call_response", "server_tool_call_response"], _parse_tool_response),
    **build_media_parsers("blob", "uri", "binary", "image-url", "audio-url", "video-url", "document-url"),
}
# The anthropic SDK's tracing writes a call as a part without a type.
PARSERS_BY_KEY: dict[str, PartParser] = {"tool.name": _parse_tool_call}
