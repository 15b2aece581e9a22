"""Vercel AI SDK: the parts of model messages, and of the UI messages that applications store."""

from collections.abc import Sequence
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_text, get_first_value, get_items
from conversations.parsers.messages.parts import (
    CallBoundary,
    Media,
    Part,
    PartParser,
    Text,
    ToolResult,
    build_call,
    build_media_parsers,
    parse_reasoning_part,
    skip_part,
)

# A UI message has one part for a call and its result, with the type `tool-<name>`.
UI_TOOL_PREFIX = "tool-"
_OUTPUT_TYPES = ("text", "json", "error-text", "error-json", "content", "execution-denied")
_OUTPUT_KEYS = {"type", "value", "reason", "providerOptions"}
_DENIED_TEXT = "execution denied"


def unwrap_tool_output(output: Any) -> tuple[Any, bool]:
    """Return the value in the SDK's wrapper around a tool's output, and whether it is an error."""
    if get_first_value(output, "type") not in _OUTPUT_TYPES or not output.keys() <= _OUTPUT_KEYS:
        return output, False
    if output["type"] == "execution-denied":
        return output.get("reason") or _DENIED_TEXT, True
    if output["type"] == "content":
        return tuple(map(_parse_output_item, get_items(output, "value"))), False
    return output.get("value"), output["type"].startswith("error-")


def _parse_output_item(item: Any) -> Part:
    item_type = get_first_text(item, "type")
    if item_type == "text":
        return Text(get_first_text(item, "text"))
    return Media(item_type) if item_type.startswith(("media", "image", "file")) else Text(to_text(item))


def parse_ui_tool(part: Any) -> Sequence[Part]:
    call_id = get_first_text(part, "toolCallId")
    name = get_first_text(part, "toolName") or get_first_text(part, "type").removeprefix(UI_TOOL_PREFIX)
    arguments = get_first_value(part, "input", "args", "rawInput")
    call = build_call(call_id, name, arguments, is_provider_run=get_first_value(part, "providerExecuted") is True)
    state, output = get_first_value(part, "state"), get_first_value(part, "output", "result")
    if state in ("output-error", "output-denied"):
        reason = get_first_value(part, "errorText") or get_first_value(get_first_value(part, "approval"), "reason")
        error = reason or (_DENIED_TEXT if state == "output-denied" else None)
        return call, ToolResult(call_id, name, error, failed=True, is_inline=True)
    if output is not None or state in ("output-available", "result"):
        return call, ToolResult(call_id, name, output, is_inline=True)
    return (call,)


def parse_tool_invocations(message: dict[str, Any]) -> list[Part]:
    """Parse the calls that a UI message of version 4 lists beside its content, which was written after them."""
    return [part for invocation in get_items(message, "toolInvocations") for part in parse_ui_tool(invocation)]


def _parse_tool_call(part: dict[str, Any]) -> Sequence[Part]:
    call_id, name = get_first_text(part, "toolCallId", "id"), get_first_text(part, "toolName", "name")
    arguments = get_first_value(part, "input", "args", "arguments")
    return (build_call(call_id, name, arguments, is_provider_run=part.get("providerExecuted") is True),)


def _parse_tool_result(part: dict[str, Any]) -> Sequence[Part]:
    output, failed = unwrap_tool_output(get_first_value(part, "output", "result", "error", "content"))
    failed = failed or part.get("isError") is True or part["type"] == "tool-error"
    return (ToolResult(get_first_text(part, "toolCallId", "id"), get_first_text(part, "toolName"), output, failed),)


PARSERS_BY_TYPE: dict[str, PartParser] = {
    "tool-call": _parse_tool_call,
    "tool-result": _parse_tool_result,
    "tool-error": _parse_tool_result,
    "dynamic-tool": parse_ui_tool,
    "tool-invocation": lambda part: parse_ui_tool(part.get("toolInvocation")),
    "step-start": lambda part: (CallBoundary(),),
    **dict.fromkeys(["redacted-reasoning", "reasoning-file"], parse_reasoning_part),
    **dict.fromkeys(["source", "source-url", "source-document"], skip_part),
    **dict.fromkeys(["tool-approval-request", "tool-approval-response"], skip_part),
    **build_media_parsers("media"),
}
