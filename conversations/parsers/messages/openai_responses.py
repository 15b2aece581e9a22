"""OpenAI Responses: content parts, and the items that stand between messages."""

from collections.abc import Sequence
from typing import Any

from conversations.parsers.json_values import get_first_text, get_first_value
from conversations.parsers.messages.parts import (
    Media,
    Part,
    PartParser,
    ToolResult,
    UnknownPart,
    build_call,
    build_media_parsers,
    parse_reasoning_part,
    parse_text_part,
    skip_part,
)

# For each item of a tool that OpenAI runs, the keys of its arguments and of its result.
_PROVIDER_TOOL_KEYS = {
    "web_search_call": ("action", "results"),
    "file_search_call": ("queries", "results"),
    "code_interpreter_call": ("code", "outputs"),
    "image_generation_call": ("revised_prompt", "result"),
    "mcp_call": ("arguments", "output"),
}
# The tools that the application runs. Each has the items `<name>_call` and `<name>_call_output`.
_CLIENT_TOOLS = ("function", "custom_tool", "computer", "local_shell", "shell", "apply_patch")


def is_commentary(message: dict[str, Any]) -> bool:
    return message.get("phase") == "commentary"


def _parse_call(item: dict[str, Any]) -> Sequence[Part]:
    name = get_first_text(item, "name") or get_first_text(item, "type").removesuffix("_call")
    arguments = get_first_value(item, "arguments", "input", "action", "actions", "operation")
    return (build_call(get_first_text(item, "call_id", "callId", "id"), name, arguments),)


def _parse_call_output(item: dict[str, Any]) -> Sequence[Part]:
    output = get_first_value(item, "output", "tools")
    if get_first_value(output, "type") == "computer_screenshot":
        output = (Media("computer_screenshot"),)
    elif get_first_value(output, "type") == "text" and output.keys() == {"type", "text"}:
        output = [output]
    call_id = get_first_text(item, "call_id", "callId", "id")
    return (ToolResult(call_id, get_first_text(item, "name"), output, item.get("status") == "failed"),)


def _parse_provider_tool(item: dict[str, Any]) -> Sequence[Part]:
    arguments_key, result_key = _PROVIDER_TOOL_KEYS[item["type"]]
    call_id, name = get_first_text(item, "id"), get_first_text(item, "name") or item["type"].removesuffix("_call")
    call = build_call(call_id, name, item.get(arguments_key), is_provider_run=True)
    failed = bool(item.get("error")) or item.get("status") == "failed"
    result = item.get("error") or item.get(result_key)
    if result and item["type"] == "image_generation_call":
        result = (Media("image"),)
    # OpenAI returns most results only on request, and a call without one is a gap.
    return (call,) if result is None and not failed else (call, ToolResult(call_id, name, result, failed))


def _parse_reference(item: dict[str, Any]) -> Sequence[Part]:
    """Parse an item whose content only the provider can read."""
    return (UnknownPart(item["type"]),)


PARSERS_BY_TYPE: dict[str, PartParser] = {
    "input_text": parse_text_part,
    "output_text": parse_text_part,
    "reasoning": parse_reasoning_part,
    **build_media_parsers("input_image", "input_file"),
    **dict.fromkeys([f"{tool}_call" for tool in (*_CLIENT_TOOLS, "tool_search")], _parse_call),
    **dict.fromkeys([f"{tool}_call_output" for tool in _CLIENT_TOOLS], _parse_call_output),
    **dict.fromkeys(["function_call_result", "tool_search_output"], _parse_call_output),
    **dict.fromkeys(_PROVIDER_TOOL_KEYS, _parse_provider_tool),
    **dict.fromkeys(["mcp_list_tools", "mcp_approval_request", "mcp_approval_response"], skip_part),
    **dict.fromkeys(["additional_tools", "compaction_trigger"], skip_part),
    **dict.fromkeys(["item_reference", "compaction"], _parse_reference),
}
