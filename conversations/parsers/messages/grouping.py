"""Grouping of the parts of one provider message into messages, which each hold one model call or one tool result."""

from collections.abc import Callable, Sequence
from typing import Any

from conversations.parsers.messages.parts import (
    CallBoundary,
    Media,
    ParsedMessage,
    Part,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolCallRequest,
    ToolResult,
    UnknownPart,
)

MAX_TYPE_NAME_LENGTH = 80

ResultParser = Callable[[Any], tuple[Part, ...]]


def group_parts(role: str, parts: list[Part], parse_result: ResultParser) -> list[ParsedMessage]:
    if len(parts) == 1 and type(parts[0]) is Text:
        return [ParsedMessage(role, parts[0].text)]
    if role == "assistant":
        return _split_model_calls(parts, parse_result)
    results = [part for part in parts if type(part) is ToolResult]
    other_parts: list[Part] = [part for part in parts if type(part) is not ToolResult]
    # Frameworks put a file that a tool returned, with its caption, next to the result. It is not user input.
    if results and any(type(part) is Media or (type(part) is Text and part.is_attachment) for part in other_parts):
        results[-1] = results[-1]._replace(content=(*parse_result(results[-1].content), *other_parts))
        other_parts = []
    messages = [_build_result(result, parse_result) for result in results]
    if other_parts:
        messages.append(build_message(role, other_parts))
        messages[-1].is_fragment = bool(results)
    return messages


def _split_model_calls(parts: list[Part], parse_result: ResultParser) -> list[ParsedMessage]:
    """Split `parts` wherever the model went on after a tool had run."""
    groups: list[tuple[list[Part], list[ToolResult]]] = [([], [])]
    has_provider_call = False
    for part in parts:
        call_parts, results = groups[-1]
        if type(part) is ToolResult:
            results.append(part)
            continue
        if type(part) is ToolCall:
            starts_call = bool(results) and not results[-1].is_inline
        else:
            starts_call = bool(results) or has_provider_call
        if starts_call:
            groups.append(([], []))
            has_provider_call = False
        if type(part) is not CallBoundary:
            groups[-1][0].append(part)
            has_provider_call = has_provider_call or (type(part) is ToolCall and part.is_provider_run)
    messages = []
    for call_parts, results in groups:
        if call_parts:
            messages.append(build_message("assistant", call_parts))
        messages += [_build_result(result, parse_result) for result in results]
    return messages


def _build_result(result: ToolResult, parse_result: ResultParser) -> ParsedMessage:
    content = result.content
    message = ParsedMessage("tool", content) if type(content) is str else build_message("tool", parse_result(content))
    message.call_id, message.tool, message.failed = result.call_id, result.tool, result.failed
    message.is_fragment = True
    return message


def build_message(role: str, parts: Sequence[Part]) -> ParsedMessage:
    """Combine `parts`, which hold no tool result, into one message."""
    texts, reasonings, refusals = [], [], []
    calls: list[ToolCallRequest] = []
    provider_calls: list[ToolCallRequest] = []
    media_types: dict[str, None] = {}
    unknown_types: dict[str, None] = {}
    attachments = []
    has_question = role == "user" and any(type(part) is Text and part.text and not part.is_attachment for part in parts)
    separator = "\n"
    for part in parts:
        if type(part) is Text and part.is_attachment and has_question:
            attachments.append(part.text)
        elif type(part) is Text:
            texts.append(part.text)
            separator = "" if part.has_citations and role == "assistant" else separator
        elif type(part) is ToolCall:
            (provider_calls if part.is_provider_run else calls).append(part.request)
        elif type(part) is Reasoning:
            reasonings.append(part.text)
        elif type(part) is Refusal:
            refusals.append(part.text)
            texts += [part.text] if any(texts) else []
        elif type(part) is Media:
            media_types[part.type[:MAX_TYPE_NAME_LENGTH]] = None
            texts.append(f"[{part.type[:MAX_TYPE_NAME_LENGTH]}]")
        elif type(part) is UnknownPart:
            unknown_types[part.type[:MAX_TYPE_NAME_LENGTH]] = None
    return ParsedMessage(
        role,
        separator.join(filter(None, texts)),
        "\n".join(filter(None, reasonings)) if reasonings else "",
        "\n".join(refusals),
        tuple(calls),
        tuple(provider_calls),
        media_types=tuple(media_types),
        unknown_types=tuple(unknown_types),
        attachments=tuple(attachments),
    )
