"""Assembly of one trace's spans into one turn. The result is independent of the order in which spans arrive."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.messages.raw_text import extract_answer, list_markup_gaps
from conversations.parsers.otlp.continuation import iter_provider_gaps, link_continuations
from conversations.parsers.otlp.conventions import find_sender_convention
from conversations.parsers.otlp.dialogue import ANSWER_TOOLS, TASK_PREFIX, Dialogue, find_dialogue
from conversations.parsers.otlp.gaps import (
    CONTENT_NOT_CAPTURED_GAP,
    DROPPED_ATTRIBUTES_GAP,
    FAILED_REQUEST_GAP,
    TRUNCATED_CONTENT_GAP,
    TRUNCATED_VALUE_GAP,
)
from conversations.parsers.otlp.identifiers import get_resource_conversation_id
from conversations.parsers.otlp.spans import EXPORT_SOURCE_KEY, Span, SpanKind
from conversations.parsers.otlp.tool_calls import ToolUse, get_tool_name, join_tool_calls
from conversations.parsers.otlp.tree import WRAPPER_KINDS, SpanNode, build_tree, collect_ancestors
from conversations.parsers.otlp.unread_steps import iter_unread_step_gaps
from conversations.schemas import (
    INTERRUPTED_ATTRIBUTE,
    MAX_STEPS_PER_TRACE,
    MODEL_WRITTEN_ATTRIBUTE,
    REASONING_ROLE,
    UNCERTAIN_REPLY_GAP,
    CallPurpose,
    Role,
    Step,
    StepType,
    Turn,
    construct_unvalidated,
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NANOSECONDS_PER_MILLISECOND = 10**6
_VALUE_CHARACTER = re.compile(r"[\d@]|://")
_STEP_TYPES: dict[str, StepType] = {
    SpanKind.MODEL: StepType.LLM_CALL,
    SpanKind.TOOL: StepType.TOOL_CALL,
    SpanKind.RETRIEVAL: StepType.RETRIEVAL,
}

_RESULT_STEP_TYPES = (StepType.TOOL_CALL, StepType.RETRIEVAL)
_STEP_DEFAULTS = dict(Step(type=StepType.STAGE))
_TRUNCATION_GAPS = {TRUNCATED_VALUE_GAP, TRUNCATED_CONTENT_GAP}

FieldValues = dict[str, Any]


def has_conversation(spans: Iterable[Span]) -> bool:
    """Return whether `spans` involve a model or an agent. HTTP, database and embedding spans alone form no turn."""
    return any(
        span.kind in (SpanKind.MODEL, SpanKind.AGENT)
        or (span.kind == SpanKind.CHAIN and (span.outputs or span.result is not None))
        for span in spans
    )


def build_message_ids(trace_id: str) -> tuple[str, str]:
    """Return the external IDs of the question and the reply that are built from the trace `trace_id`."""
    return f"{trace_id}:question", f"{trace_id}:reply"


def assemble_turn(spans: Collection[Span], agent: str, sent_conversation_id: str | None = None) -> Turn:
    """Build the turn for `spans`, which belong to one trace.

    Pass `sent_conversation_id` if the sender recorded this turn's messages itself. The turn then joins that
    conversation and has no messages.
    """
    nodes = build_tree(spans)
    link_continuations(nodes)
    spans_by_depth = [node.span for node in sorted(nodes, key=lambda node: (node.depth, bool(node.span.parent)))]
    root, dialogue = spans_by_depth[0], find_dialogue(nodes)
    dialogue.reply = extract_answer(dialogue.reply)
    conversation_id = next((span.conversation for span in spans_by_depth if span.conversation), "")
    conversation_id = conversation_id or get_resource_conversation_id(root.resource)
    tool_uses = join_tool_calls([node.span for node in nodes], dialogue)
    is_evaluation_attempt = any(span.is_evaluation_attempt for span in spans)
    # Without an enclosing span, each model call is a separate trace. The trace that replies repeats this one's content.
    continues_in_next_trace = root.kind == SpanKind.MODEL and not dialogue.reply and bool(root.response_message.calls)
    # Without a conversation ID, no other trace joins this one, so it keeps whatever it has.
    is_side_call = dialogue.is_side_call and bool(conversation_id) and not sent_conversation_id
    if is_side_call:
        dialogue.reply_span, dialogue.reply = None, ""
        dialogue.purposes = dict.fromkeys(dialogue.purposes, CallPurpose.SIDE)
    if dialogue.is_resumed and conversation_id and root.kind != SpanKind.MODEL:
        dialogue.question = ""
    includes_messages = not (
        sent_conversation_id or is_evaluation_attempt or is_side_call or (continues_in_next_trace and conversation_id)
    )
    steps = _build_steps(nodes, tool_uses, dialogue, root)
    gaps = _collect_gaps(nodes, [] if continues_in_next_trace else steps)
    gaps += iter_unread_step_gaps(nodes, dialogue)
    gaps += list_markup_gaps(dialogue.question, dialogue.reply)
    if dialogue.is_reply_uncertain:
        gaps.append(f"{UNCERTAIN_REPLY_GAP}: it may be the text of a side call or of another agent")
    if gaps:
        # Readers show only the first few gaps. A reply that the sender recorded itself is certain.
        gaps.sort(key=lambda gap: not gap.startswith(UNCERTAIN_REPLY_GAP))
        gaps = [gap for gap in gaps if includes_messages or not gap.startswith(UNCERTAIN_REPLY_GAP)]
    return Turn.model_validate(
        {
            "agent": agent,
            "conversation": sent_conversation_id or conversation_id or root.trace_id,
            "is_test": is_evaluation_attempt or any(_is_test(span) for span in spans_by_depth),
            "end_user": next((span.end_user for span in spans_by_depth if span.end_user), ""),
            "messages": _build_messages(dialogue, root) if includes_messages else [],
            "trace": {
                "trace_id": root.trace_id,
                "system_prompt": dialogue.system,
                # Decoding sanitized and bounded every value of a span, and validating it again is a tenth of intake.
                "steps": [construct_unvalidated(Step, _STEP_DEFAULTS | step) for step in steps[:MAX_STEPS_PER_TRACE]],
                "tools": dialogue.tools,
                "history": [] if is_side_call else _build_history(dialogue, includes_messages),
                "gaps": gaps,
            },
        }
    )


def _is_test(span: Span) -> bool:
    return span.attributes.get("compass.is_test", span.resource.get("compass.is_test")) in (True, "true")


def _convert_nanoseconds(nanoseconds: int) -> datetime:
    return _EPOCH + _MICROSECOND * (nanoseconds // 1000)


def _calculate_reply_time(reply_span: Span, root: Span) -> int:
    """Return the reply's time in nanoseconds, which follows its question and precedes the next turn's."""
    end = reply_span.end
    # Node's SDK truncates start times to milliseconds, so an immediate next turn would seem to start before `end`.
    if end % _NANOSECONDS_PER_MILLISECOND and not root.start % _NANOSECONDS_PER_MILLISECOND:
        end -= end % _NANOSECONDS_PER_MILLISECOND + 1000
    return max(end, root.start + 1000)


def _build_messages(dialogue: Dialogue, root: Span) -> list[FieldValues]:
    question_id, reply_id = build_message_ids(root.trace_id)
    messages: list[FieldValues] = []
    if dialogue.question.strip():
        messages.append(
            {
                "external_id": question_id,
                "role": Role.USER,
                "content": dialogue.question,
                "created_at": _convert_nanoseconds(root.start),
            }
        )
    if dialogue.reply_span and dialogue.reply.strip():
        messages.append(
            {
                "external_id": reply_id,
                "role": Role.ASSISTANT,
                "content": dialogue.reply,
                "trace_id": root.trace_id,
                "created_at": _convert_nanoseconds(_calculate_reply_time(dialogue.reply_span, root)),
            }
        )
    return messages


def _build_history(dialogue: Dialogue, includes_question: bool) -> list[FieldValues]:
    """Return the main call's inputs, except this turn's question and steps. A templated question is included."""
    history: list[FieldValues] = []
    for index, message in enumerate(dialogue.inputs):
        if index == dialogue.question_index and includes_question:
            if message.text.removeprefix(TASK_PREFIX).strip() == dialogue.question.strip():
                continue
        elif index > dialogue.question_index and message.role != "user":
            continue
        if message.text:
            history.append({"role": message.role, "content": message.text})
        history += (
            {"role": message.role, "content": {"tool": call.name, "arguments": call.arguments}}
            for call in message.calls
        )
    if dialogue.is_resumed and dialogue.resume_value is not None:
        history.append({"role": "user", "content": dialogue.resume_value})
    return history


def _build_steps(nodes: list[SpanNode], tool_uses: list[ToolUse], dialogue: Dialogue, root: Span) -> list[FieldValues]:
    """Build one step for each span, and one for each tool call that has no span."""
    tool_uses_by_span = {tool_use.span: tool_use for tool_use in tool_uses if tool_use.span}
    spanless_uses_by_model_span: dict[Span, list[ToolUse]] = defaultdict(list)
    for tool_use in tool_uses:
        if not tool_use.span:
            spanless_uses_by_model_span[tool_use.model_span].append(tool_use)
    nodes_with_counted_descendants = _find_ancestors_of_token_counts(nodes)
    sub_agent_calls = _find_sub_agent_calls(nodes, tool_uses_by_span)
    sub_agent_tools = {tool for tools in sub_agent_calls.values() for tool in tools}
    steps: list[FieldValues] = []
    for node in nodes:
        span = node.span
        step = _build_step(span, tool_uses_by_span.get(span), dialogue)
        if node.parent:
            step["parent_span_id"] = node.parent.span.id
        if node in sub_agent_calls:
            step["input"] = _build_sub_agent_input(span)
        elif node in sub_agent_tools:
            step["attributes"][MODEL_WRITTEN_ATTRIBUTE] = True
        if span is root and span.resource:
            step["attributes"]["resource"] = span.resource
        if span.kind == SpanKind.MODEL or (span.kind in WRAPPER_KINDS and node not in nodes_with_counted_descendants):
            step.update(input_tokens=span.input_tokens, output_tokens=span.output_tokens)
        if span not in spanless_uses_by_model_span:
            steps.append(step)
            continue
        numbered_uses = list(enumerate(spanless_uses_by_model_span[span], start=1))
        steps += (
            _build_tool_step(tool_use, {"span_id": f"{span.id}.{use_number}", "parent_span_id": span.id})
            for use_number, tool_use in numbered_uses
            if tool_use.is_from_earlier_call
        )
        steps.append(step)
        steps += (
            _build_tool_step(tool_use, {"span_id": f"{span.id}.{use_number}", "parent_span_id": span.id})
            for use_number, tool_use in numbered_uses
            if not tool_use.is_from_earlier_call
        )
    return steps


def _find_sub_agent_calls(
    nodes: list[SpanNode], tool_uses_by_span: dict[Span, ToolUse]
) -> dict[SpanNode, list[SpanNode]]:
    """Map each nested model call to the enclosing tools that return its answer and no other value."""
    tools_by_call = {}
    for node in nodes:
        if not (node.is_internal and node.span.kind == SpanKind.MODEL and node.span.inputs):
            continue
        answer = node.span.response_message.text.strip()
        tools = [
            ancestor
            for ancestor in node.iter_ancestors()
            if answer and ancestor.span.kind == SpanKind.TOOL
            if _is_only_answer(answer, ancestor.span, tool_uses_by_span.get(ancestor.span))
        ]
        if tools:
            tools_by_call[node] = tools
    return tools_by_call


def _is_only_answer(answer: str, tool_span: Span, tool_use: ToolUse | None) -> bool:
    result = tool_use.result.text if tool_use and tool_use.result else to_text(tool_span.result)
    escaped_answers = (json.dumps(answer, ensure_ascii=escape)[1:-1] for escape in (False, True))
    return any(
        text in result and not _VALUE_CHARACTER.search(result.replace(text, "")) for text in (answer, *escaped_answers)
    )


def _build_sub_agent_input(span: Span) -> str:
    """Return what the model call `span` was shown, except its own earlier words."""
    texts = [span.system, *(message.text for message in span.inputs if message.role != "assistant")]
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def _find_ancestors_of_token_counts(nodes: list[SpanNode]) -> set[SpanNode]:
    """Return the nodes that have a descendant with token counts.

    A wrapper's count sums those of its descendants, so it is used only if they have none.
    """
    return collect_ancestors(
        node
        for node in nodes
        if (node.span.input_tokens is not None or node.span.output_tokens is not None)
        and (node.span.kind == SpanKind.MODEL or node.span.kind in WRAPPER_KINDS)
    )


def _build_step(span: Span, tool_use: ToolUse | None, dialogue: Dialogue) -> FieldValues:
    attributes = dict(span.attributes)
    step: FieldValues = {
        "type": _STEP_TYPES.get(span.kind, StepType.STAGE),
        "name": get_tool_name(span) if span.kind == SpanKind.TOOL else span.name,
        "span_id": span.id,
        "started_at": _convert_nanoseconds(span.start),
        "ended_at": _convert_nanoseconds(span.end),
        "attributes": attributes,
    }
    if span.error:
        step["error"] = span.error
    if span is dialogue.reply_span:
        attributes["supplied_reply"] = True
    if span.kind == SpanKind.MODEL:
        step["model"] = span.model
        if span.response_id:
            step["response_id"] = span.response_id
        if span in dialogue.purposes:
            step["purpose"] = dialogue.purposes[span]
        texts = [message.text for message in span.outputs if message.role == REASONING_ROLE]
        if (answer := span.response_message.text) and answer.strip() != dialogue.reply.strip():
            texts.append(answer)
        if texts:
            step["text"] = "\n\n".join(texts)
    elif span.kind in _STEP_TYPES:
        step.update(input=span.input, output=span.result)
    else:
        # Store these as attributes. A step's input and output count as evidence, but an agent's output is the reply.
        attributes.update((key, value) for key, value in (("input", span.input), ("output", span.result)) if value)
    return _build_tool_step(tool_use, step) if tool_use else step


def _build_tool_step(tool_use: ToolUse, step: FieldValues) -> FieldValues:
    """Fill the fields missing from `step` with the model's request and the result in `tool_use`."""
    step = {"type": StepType.TOOL_CALL, "name": tool_use.call.name, "attributes": {}, **step}
    if tool_use.span and not tool_use.span.tool:
        step["name"] = tool_use.call.name or step["name"]
    arguments = step.get("input")
    # A tracing decorator records `args` and `kwargs`, whereas the model's request has the arguments by name.
    # LangSmith wraps them in `input`.
    is_wrapped = not isinstance(arguments, dict) or "kwargs" in arguments or arguments.keys() == {"input"}
    if tool_use.call.arguments is not None and is_wrapped:
        step["input"] = tool_use.call.arguments
    if tool_use.result:
        if step.get("output") is None:
            step["output"] = tool_use.result.text
        if tool_use.result.failed:
            step.setdefault("error", tool_use.result.text or "failed")
    return step


def _collect_gaps(nodes: list[SpanNode], steps: list[FieldValues]) -> list[str]:
    """Return the distinct descriptions of the content that is missing from the trace."""
    spans = [node.span for node in nodes]
    model_nodes = [node for node in nodes if node.span.kind == SpanKind.MODEL]
    model_spans = [node.span for node in model_nodes if _TRUNCATION_GAPS.isdisjoint(node.span.gaps)]
    has_inputs = any(message.text for span in model_spans for message in span.inputs)
    # Some instrumentations read the request from the response, so no setting supplies that of a failed call.
    has_only_failed_calls = all(span.error for span in model_spans) and any(
        span.input or any(message.text for message in span.inputs) for span in spans
    )
    contentless_spans = {
        span.convention: span for span in model_spans if not (has_inputs and (span.outputs or span.error))
    }
    gaps = [
        FAILED_REQUEST_GAP
        if has_only_failed_calls
        else f"{CONTENT_NOT_CAPTURED_GAP}; to send it, {find_sender_convention(span, spans).missing_content_hint}"
        for span in contentless_spans.values()
    ]
    gaps += (gap for span in spans for gap in span.gaps)
    gaps += (gap for node in model_nodes for gap in iter_provider_gaps(node))
    if any(span.dropped_attributes and span.kind != SpanKind.OTHER for span in spans):
        gaps.append(DROPPED_ATTRIBUTES_GAP)
    if not any(span.is_root for span in spans) and any(
        node.span.kind in _STEP_TYPES and not node.parent for node in nodes
    ):
        gaps.append("the span around this turn has not arrived")
    if len(spans) == 1 and not model_nodes and EXPORT_SOURCE_KEY in spans[0].resource:
        gaps.append("the export holds only the outermost step of this turn; import its other steps too")
    gaps += (f"the result of {step['name']} was not recorded" for step in _list_steps_without_result(steps))
    if len(steps) > MAX_STEPS_PER_TRACE:
        gaps.append(f"only the first {MAX_STEPS_PER_TRACE:,} steps are shown")
    return list(dict.fromkeys(gaps))


def _list_steps_without_result(steps: list[FieldValues]) -> list[FieldValues]:
    """Return the tool calls and retrievals that probably ran, and whose result is unknown."""
    missing = [
        step
        for step in steps
        if step["type"] in _RESULT_STEP_TYPES and step.get("output") is None
        if not (step.get("error") or step["name"] in ANSWER_TOOLS or INTERRUPTED_ATTRIBUTE in step["attributes"])
    ]
    if not missing:
        return []
    # A request without a span never ran if the run paused, or if it is how a router or a side call gave its answer.
    is_interrupted = any(INTERRUPTED_ATTRIBUTE in step["attributes"] for step in steps)
    other_call_ids = {
        step["span_id"] for step in steps if step.get("purpose") in (CallPurpose.SIDE, CallPurpose.HANDOFF)
    }
    return [
        step
        for step in missing
        if "started_at" in step or not (is_interrupted or step["parent_span_id"] in other_call_ids)
    ]
