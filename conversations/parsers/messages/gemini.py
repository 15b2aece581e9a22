"""Gemini: parts, which are identified by their key. The REST API spells it in camel case, and the SDK in snake case."""

from collections.abc import Sequence
from typing import Any

from conversations.parsers.json_values import get_first_text, get_first_value, get_items
from conversations.parsers.messages.parts import (
    Media,
    Part,
    PartParser,
    Reasoning,
    ToolResult,
    build_call,
    build_media_parsers,
    parse_text_part,
)

# Keys that describe a part and hold no content.
METADATA_KEYS = frozenset(
    {
        *("thought", "thoughtSignature", "thought_signature", "mediaResolution", "media_resolution"),
        *(
            f"{subject}{suffix}"
            for subject in ("part", "video", "audio", "image", "speech", "document", "spreadsheet")
            for suffix in ("Metadata", "_metadata")
        ),
    }
)
_CODE_TOOL = "code_execution"


def _parse_text(part: dict[str, Any]) -> Sequence[Part]:
    return (Reasoning(get_first_text(part, "text")),) if part.get("thought") is True else parse_text_part(part)


def _parse_function_call(part: dict[str, Any]) -> Sequence[Part]:
    call = get_first_value(part, "functionCall", "function_call")
    arguments = get_first_value(call, "args", "arguments")
    return (build_call(get_first_text(call, "id"), get_first_text(call, "name"), arguments),)


def _parse_function_response(part: dict[str, Any]) -> Sequence[Part]:
    result = get_first_value(part, "functionResponse", "function_response")
    response = get_first_value(result, "response")
    failed = isinstance(response, dict) and response.keys() == {"error"} and bool(response["error"])
    attachments = [Media("inline_data")] if get_items(result, "parts") else []
    return (ToolResult(get_first_text(result, "id"), get_first_text(result, "name"), response, failed), *attachments)


def _parse_code(part: dict[str, Any]) -> Sequence[Part]:
    code = get_first_value(part, "executableCode", "executable_code")
    return (build_call(get_first_text(code, "id"), _CODE_TOOL, code, is_provider_run=True),)


def _parse_code_result(part: dict[str, Any]) -> Sequence[Part]:
    result = get_first_value(part, "codeExecutionResult", "code_execution_result")
    failed = get_first_text(result, "outcome").endswith(("FAILED", "DEADLINE_EXCEEDED"))
    return (ToolResult(get_first_text(result, "id"), _CODE_TOOL, get_first_value(result, "output"), failed),)


def _parse_provider_call(part: dict[str, Any]) -> Sequence[Part]:
    call = get_first_value(part, "toolCall", "tool_call")
    name = get_first_text(call, "toolName", "tool_name", "toolType", "tool_type")
    return (build_call(get_first_text(call, "id"), name, get_first_value(call, "args"), is_provider_run=True),)


def _parse_provider_result(part: dict[str, Any]) -> Sequence[Part]:
    result = get_first_value(part, "toolResponse", "tool_response")
    call_id, output = get_first_text(result, "id", "ref"), get_first_value(result, "response", "output")
    return (ToolResult(call_id, get_first_text(result, "name"), output),)


PARSERS_BY_KEY: dict[str, PartParser] = {
    "text": _parse_text,
    **dict.fromkeys(["functionCall", "function_call"], _parse_function_call),
    **dict.fromkeys(["functionResponse", "function_response"], _parse_function_response),
    **dict.fromkeys(["executableCode", "executable_code"], _parse_code),
    **dict.fromkeys(["codeExecutionResult", "code_execution_result"], _parse_code_result),
    **dict.fromkeys(["toolCall", "tool_call"], _parse_provider_call),
    **dict.fromkeys(["toolResponse", "tool_response"], _parse_provider_result),
    **build_media_parsers("inlineData", "inline_data", "fileData", "file_data"),
}
