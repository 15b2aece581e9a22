"""Matching of a tool call's three records: the model's request, the tool span, and the result in the next input."""

import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from conversations.encoding.text import to_text
from conversations.parsers.otlp.dialogue import Dialogue
from conversations.parsers.otlp.spans import ModelMessage, Span, SpanKind, ToolCallRequest


@dataclass(eq=False)
class ToolUse:
    """One tool call. `model_span` requested it or, if the request is in another trace, received its result."""

    call: ToolCallRequest
    model_span: Span
    is_from_earlier_call: bool = False
    result: ModelMessage | None = None
    span: Span | None = None


def join_tool_calls(spans: list[Span], dialogue: Dialogue) -> list[ToolUse]:
    """Return the tool calls that models requested or received results for, each with its tool span, if any."""
    tool_uses: list[ToolUse] = []
    pending_uses: list[ToolUse] = []
    for span in spans:
        if span.kind == SpanKind.MODEL:
            _attach_results(pending_uses, span.inputs)
            requested_uses = [ToolUse(call, span) for call in _list_requested_calls(span)]
            tool_uses += requested_uses
            pending_uses += requested_uses
            _attach_results(pending_uses, span.outputs)
    tool_spans = [span for span in spans if span.kind == SpanKind.TOOL]
    if dialogue.main_call and (messages := dialogue.inputs[dialogue.question_index + 1 :]):
        tool_uses = _find_input_only_uses(dialogue.main_call, messages, tool_uses, tool_spans) + tool_uses
    _join_spans(tool_uses, tool_spans)
    return tool_uses


def _list_requested_calls(span: Span) -> list[ToolCallRequest]:
    """Return the calls that the provider ran, followed by those that the answer requests."""
    requested_calls = span.response_message.calls
    if len(span.outputs) == 1:
        return list(requested_calls)
    is_past_answer, provider_calls = False, []
    for message in reversed(span.outputs):
        if is_past_answer:
            provider_calls += reversed(message.calls)
        is_past_answer = (
            is_past_answer or message.role == "tool" or (message.role == "assistant" and bool(message.text))
        )
    return [*(call for call in reversed(provider_calls) if call not in requested_calls), *requested_calls]


def _attach_results(pending_uses: list[ToolUse], messages: list[ModelMessage]) -> None:
    """Attach the tool results in `messages` to `pending_uses`, and remove the matched uses from that list.

    IDs can repeat, so the latest result with an ID is used. Results without an ID are matched in order.
    """
    if not pending_uses:
        return
    results_by_call_id = {
        call_id: message
        for index, message in enumerate(messages)
        if message.role == "tool" and (call_id := message.call_id or _find_adjacent_call_id(messages, index))
    }
    last_request_index = max((index for index, message in enumerate(messages) if message.calls), default=-1)
    new_results = [message for message in messages[last_request_index + 1 :] if message.role == "tool"]
    requested_ids = {call.id for message in messages for call in message.calls}
    for tool_use in pending_uses:
        tool_use.result = results_by_call_id.pop(tool_use.call.id, None)
        for message in [] if tool_use.result else new_results:
            # With OpenAI's Responses API, a call has two IDs. Some instrumentations put the other one on the result.
            has_other_id = tool_use.call.id in requested_ids and message.call_id not in requested_ids
            may_match_by_order = has_other_id or not (message.call_id and tool_use.call.id)
            if may_match_by_order and message.tool in ("", tool_use.call.name):
                tool_use.result = message
                new_results.remove(message)
                break
    pending_uses[:] = [tool_use for tool_use in pending_uses if tool_use.result is None]


def _find_adjacent_call_id(messages: list[ModelMessage], result_index: int) -> str:
    """Return the ID of the only call that directly precedes a result, where calls and results alternate, or ""."""
    calls = [call for message in messages[max(0, result_index - 2) : result_index] for call in message.calls]
    return calls[0].id if len(calls) == 1 and messages[result_index - 1].calls else ""


def _find_input_only_uses(
    main_call: Span, messages: list[ModelMessage], known_uses: list[ToolUse], tool_spans: list[Span]
) -> list[ToolUse]:
    """Return the tool calls in this turn's `messages` that appear in no output, because another trace has it."""
    known_ids = {tool_use.call.id for tool_use in known_uses}
    known_names = {tool_use.call.name for tool_use in known_uses}
    # Some frameworks, such as Google ADK, give a call another ID when they repeat it in the next input.
    input_ids = {call.id for message in messages for call in message.calls}
    renumbered_counts = Counter(
        _build_call_key(tool_use.call)
        for tool_use in known_uses
        if tool_use.call.id not in input_ids and tool_use.model_span.start < main_call.start
    )
    input_only_uses: list[ToolUse] = []
    pending_uses: list[ToolUse] = []
    for message in messages:
        for call in message.calls:
            if call.id in known_ids if call.id else call.name in known_names:
                continue
            if renumbered_counts[key := _build_call_key(call)]:
                renumbered_counts[key] -= 1
            else:
                input_only_uses.append(ToolUse(call, main_call, is_from_earlier_call=True))
                pending_uses.append(input_only_uses[-1])
        if message.role == "tool":
            _attach_results(pending_uses, [message])
    results = [message for message in messages if message.role == "tool"]
    if len(results) > max(len(known_uses) + len(input_only_uses), len(tool_spans)):
        known_result_texts = {tool_use.result.text for tool_use in known_uses + input_only_uses if tool_use.result}
        known_result_texts |= {to_text(span.result) for span in tool_spans}
        input_only_uses += (
            ToolUse(ToolCallRequest(message.call_id, message.tool, None), main_call, True, message)
            for message in results
            if message.text not in known_result_texts
        )
    return input_only_uses


def _build_call_key(call: ToolCallRequest) -> str:
    return f"{call.name} {call.arguments}"


def _join_spans(tool_uses: list[ToolUse], tool_spans: list[Span]) -> None:
    """Match `tool_uses` to `tool_spans` by call ID, then by name and arguments, then by name and order.

    A span that names no tool and no call, such as a handoff's, matches the only call that its sibling left unmatched.
    """
    unmatched_spans = dict.fromkeys(tool_spans)
    for get_use_key, get_span_key in (
        (lambda tool_use: tool_use.call.id, lambda span: span.call_id),
        (
            lambda tool_use: _build_call_key(tool_use.call),
            lambda span: f"{get_tool_name(span)} {span.input}",
        ),
        (lambda tool_use: tool_use.call.name, get_tool_name),
    ):
        spans_by_key: dict[str, deque[Span]] = defaultdict(deque)
        for span in unmatched_spans if tool_uses else ():
            spans_by_key[get_span_key(span)].append(span)
        for tool_use in tool_uses:
            if tool_use.span is None and (key := get_use_key(tool_use)) and spans_by_key[key]:
                tool_use.span = spans_by_key[key].popleft()
                del unmatched_spans[tool_use.span]
    if anonymous_spans := [span for span in unmatched_spans if not (span.tool or span.call_id)]:
        _join_anonymous_spans([tool_use for tool_use in tool_uses if tool_use.span is None], anonymous_spans)


def _join_anonymous_spans(tool_uses: list[ToolUse], spans: list[Span]) -> None:
    uses_by_parent: dict[str, list[ToolUse]] = defaultdict(list)
    for tool_use in tool_uses:
        uses_by_parent[tool_use.model_span.parent].append(tool_use)
    span_counts_by_parent = Counter(span.parent for span in spans)
    for span in spans:
        sibling_uses = uses_by_parent[span.parent]
        if len(sibling_uses) == span_counts_by_parent[span.parent] == 1 and _may_execute(span, sibling_uses[0]):
            sibling_uses[0].span = span


def _may_execute(span: Span, tool_use: ToolUse) -> bool:
    """Return whether `span` follows the request of `tool_use`, and their names end in the same word."""
    last_words = {re.split(r"[\W_]+", name.lower())[-1] for name in (span.name, tool_use.call.name)}
    return len(last_words) == 1 and span.start >= tool_use.model_span.end


def get_tool_name(span: Span) -> str:
    return span.tool or span.name.removeprefix("execute_tool ")
