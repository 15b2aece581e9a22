"""Extraction of the user's question, the agent's reply and the system prompt from a trace."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_value, looks_like_json, parse_embedded_json
from conversations.parsers.messages.parser import detect_role
from conversations.parsers.messages.raw_text import extract_question
from conversations.parsers.messages.think_tags import split_reasoning
from conversations.parsers.otlp.continuation import list_effective_inputs
from conversations.parsers.otlp.messages import MessageReader
from conversations.parsers.otlp.responses import join_chunks
from conversations.parsers.otlp.spans import OBJECT_REPR, ModelMessage, Span, SpanKind
from conversations.parsers.otlp.threads import (
    Thread,
    ThreadSelection,
    is_followed_up,
    is_side_task,
    is_title_thread,
    is_transcript_task,
    select_thread,
)
from conversations.parsers.otlp.tree import WRAPPER_KINDS, SpanNode
from conversations.schemas import CallPurpose

QUESTION_KEYS = (
    *("messages", "question", "query", "message", "user_message", "user_input"),
    *("input", "inputs", "prompt", "task", "text", "kwargs"),
    *("new_message", "contents"),
)
REPLY_KEYS = (
    *("answer", "reply", "final_output", "response", "output", "outputs"),
    *("messages", "message", "choices", "content", "text"),
)
# Some frameworks end a run by having the model call one of these tools with the answer.
ANSWER_TOOLS = ("final_answer", "final_output", "final_result")
# smolagents sends framework messages with the user role, and puts this prefix on the real user's message.
TASK_PREFIX = "New task:\n"

# A shorter text can occur in another by coincidence.
MIN_EMBEDDED_TEXT_LENGTH = 15

_PYTHON_LITERAL = re.compile(r"\[?\{'\w+': |(None|null)$")


@dataclass
class Dialogue:
    question: str = ""
    reply: str = ""
    # The span whose output is the reply, and the model call that supplies the prompt and the history.
    reply_span: Span | None = None
    main_call: Span | None = None
    # What `main_call` was given, and the index in it at which this turn begins.
    inputs: list[ModelMessage] = field(default_factory=list)
    question_index: int = -1
    system: str | None = None
    tools: list[Any] = field(default_factory=list)
    purposes: dict[Span, CallPurpose] = field(default_factory=dict)
    is_reply_uncertain: bool = False
    # Whether the trace only names its conversation.
    is_side_call: bool = False
    # Whether the run continues one that paused, whose trace has the question, and the value that resumed it.
    is_resumed: bool = False
    resume_value: Any = None


def find_dialogue(nodes: list[SpanNode]) -> Dialogue:
    """Find the question, reply and system prompt in `nodes`, preferring a wrapper's input and output to a model's."""
    all_calls = sorted((node for node in nodes if node.span.kind == SpanKind.MODEL), key=_get_end_sort_key)
    calls = [node for node in all_calls if not node.is_internal]
    dialogue = Dialogue()
    if not calls:
        wrappers = _find_wrappers(None, nodes)
        dialogue.reply_span, dialogue.reply = _find_wrapper_reply(wrappers, has_model=False) or (None, "")
        dialogue.question = _find_wrapper_question(wrappers, "")
        dialogue.purposes = {node.span: _get_nested_purpose(node) for node in all_calls}
        _set_main_call(dialogue, _find_author(dialogue.reply, all_calls), wrappers, "")
        _detect_resume(dialogue, wrappers, [], "")
        return dialogue

    selection = select_thread(_filter_user_facing_calls(calls, nodes), nodes)
    thread = selection.selected
    wrappers = _find_wrappers(thread.calls[-1], nodes)
    author = _set_reply(dialogue, selection, wrappers, all_calls)
    thread = next((other for other in selection.threads if author in other.calls), thread)
    # The call that received the question may have handed off, or passed on its own text instead.
    first_thread = next(
        other
        for other in selection.threads
        if other is thread or other.has_handed_off or (other.answer and other.answer == thread.question)
    )
    first_call = min((first_thread.calls[0], thread.calls[0]), key=lambda node: node.span.start)
    first_wrappers = wrappers if len(calls) == 1 else _find_wrappers(first_call, nodes)
    model_question = _find_model_question(first_call.span, [other.calls[0].span for other in selection.threads])
    wrapper_question = _find_wrapper_question(first_wrappers, model_question)
    is_stale = (
        wrapper_question
        and model_question
        and wrapper_question != model_question
        and _is_from_earlier_turn(wrapper_question, model_question, first_call.span, first_wrappers)
    )
    dialogue.question = extract_question(model_question) if is_stale or not wrapper_question else wrapper_question

    calls_with_inputs = [node for node in thread.calls if node.span.inputs]
    main_call = author if author and author.span.inputs else (calls_with_inputs or [author or thread.calls[-1]])[-1]
    _set_main_call(dialogue, main_call, wrappers, model_question)
    _detect_resume(dialogue, first_wrappers, first_call.span.inputs, wrapper_question)
    if len(all_calls) == 1:
        dialogue.is_side_call = is_title_thread(thread)
        dialogue.is_reply_uncertain = dialogue.reply_span is thread.calls[0].span and is_transcript_task(thread)
    # An envelope may hold a status under a reply's key, and the model's answer under another key.
    if dialogue.reply not in ("", thread.answer) and not _find_author(dialogue.reply, all_calls):
        dialogue.is_reply_uncertain |= _find_returned_thread(wrappers, [thread]) is not None
    dialogue.purposes = _assign_purposes(all_calls, selection, thread, author)
    return dialogue


def _filter_user_facing_calls(calls: list[SpanNode], nodes: list[SpanNode]) -> list[SpanNode]:
    """Return `calls` without those of nested agents, unless the outer agent handed off without a final answer."""
    if len({node.agent_depth for node in calls} - {0}) <= 1:
        return calls
    nested_nodes = _find_nested_agent_nodes(calls, nodes)
    last_index = max(index for index, node in enumerate(calls) if node.agent_depth and node not in nested_nodes)
    response = calls[last_index].span.response_message
    has_answered = bool(response.text and not response.calls)
    return [
        node
        for index, node in enumerate(calls)
        if node not in nested_nodes or (index > last_index and not has_answered)
    ]


def _find_nested_agent_nodes(calls: list[SpanNode], nodes: list[SpanNode]) -> set[SpanNode]:
    """Return the nodes of agents inside an agent that itself calls a model, other than for a side task.

    Depth alone does not tell: a framework may put any number of agent spans around one agent.
    """
    active_agent_ids = {node.agent_span_id for node in calls if node.agent_depth and not is_side_task(node)}
    nested_nodes: set[SpanNode] = set()
    for node in sorted(nodes, key=lambda node: node.depth):
        if (parent := node.parent) and (
            parent in nested_nodes
            or (node.agent_depth > parent.agent_depth and parent.agent_span_id in active_agent_ids)
        ):
            nested_nodes.add(node)
    return nested_nodes


def _set_reply(
    dialogue: Dialogue, selection: ThreadSelection, wrappers: list[Span], calls: list[SpanNode]
) -> SpanNode | None:
    """Set the reply of `dialogue`, and return the model call that wrote it."""
    author, model_reply = _find_model_reply(selection.selected.calls)
    rivals = selection.rivals
    wrapper_reply = _find_wrapper_reply(wrappers, has_model=True)
    # Some wrappers return their input, or a state whose only recognized text is the question.
    if wrapper_reply and model_reply not in ("", wrapper_reply[1]) and wrapper_reply[1] == selection.selected.question:
        wrapper_reply = None
    if wrapper_reply:
        dialogue.reply_span, dialogue.reply = wrapper_reply
        rivals = [thread for thread in rivals if not _encloses_thread(wrapper_reply[0], thread)]
        if dialogue.reply != model_reply:
            author = _find_author(dialogue.reply, calls) or author
            rivals += (thread for thread in selection.threads if thread.has_side_instruction and author in thread.calls)
    else:
        if rivals and (returned_thread := _find_returned_thread(wrappers, [selection.selected, *rivals])):
            (author, model_reply), rivals = _find_model_reply(returned_thread.calls), []
        elif first_answer := next((rival for rival in rivals if is_followed_up(rival, selection.selected)), None):
            # Only the earlier answer is known to belong to the question.
            author, model_reply = _find_model_reply(first_answer.calls)
            selection.rivals.append(selection.selected)
        dialogue.reply_span, dialogue.reply = author.span if author else None, model_reply
    dialogue.is_reply_uncertain = bool(rivals and dialogue.reply)
    return author


def _encloses_thread(wrapper: Span, thread: Thread) -> bool:
    return any(node.span is wrapper for node in thread.calls[-1].iter_ancestors())


def _find_returned_thread(wrappers: list[Span], threads: list[Thread]) -> Thread | None:
    """Return the only one of `threads` whose answer is in the structured output of the span around them all."""
    if not wrappers or not all(_encloses_thread(wrappers[0], thread) for thread in threads):
        return None
    texts = {text.strip() for text in _iter_strings(parse_embedded_json(wrappers[0].result))} - {""}
    returned_threads = [thread for thread in threads if thread.answer in texts]
    return returned_threads[0] if len(returned_threads) == 1 else None


def _find_author(reply: str, calls: list[SpanNode]) -> SpanNode | None:
    """Return the last of `calls` whose text is `reply`, or else the one with the longest text in common."""
    if not (reply := reply.strip()):
        return None
    author, best_key = None, (0, False)
    for node in calls:
        text = node.span.response_message.text.strip()
        shorter, longer = sorted((text, reply), key=len)
        is_match = text == reply or (len(shorter) >= MIN_EMBEDDED_TEXT_LENGTH and shorter in longer)
        if is_match and (key := (len(shorter) + (text == reply), not node.is_internal)) >= best_key:
            author, best_key = node, key
    return author


def _set_main_call(dialogue: Dialogue, call: SpanNode | None, wrappers: list[Span], model_question: str) -> None:
    prompts = [span.system for span in reversed(wrappers)]
    if call:
        prompts = [call.system] if call.is_internal else [call.system, *prompts]
        dialogue.main_call, dialogue.inputs = call.span, list_effective_inputs(call)
        dialogue.question_index = _find_question_index(dialogue.inputs, model_question)
        while not call.span.tools and call.continues:
            call = call.continues
        dialogue.tools = call.span.tools
    dialogue.system = next(filter(None, prompts), "" if "" in prompts else None)


def _detect_resume(
    dialogue: Dialogue, wrappers: list[Span], first_inputs: list[ModelMessage], wrapper_question: str
) -> None:
    """Mark a run that was given a resume command, or whose first model call is already past the question."""
    run_input = wrappers[0].input if wrappers else None
    if run_input is not None and "resume" in to_text(run_input):
        command = parse_embedded_json(run_input)
        for key in ("input", "inputs"):
            command = get_first_value(command, key) or command
        if isinstance(command, dict) and "goto" in command and command.get("resume") is not None:
            # A chat loop may wait for the next message in an interrupt, and then it is a new question.
            question = _find_last_question(first_inputs)
            dialogue.is_resumed = not question or question not in _iter_strings(command)
            dialogue.resume_value, dialogue.question = command["resume"], question
            return
    if not _ends_with_tool_use(first_inputs):
        return
    run_messages = MessageReader().parse_request(parse_embedded_json(run_input)) if run_input is not None else []
    dialogue.is_resumed = not wrapper_question or _ends_with_tool_use(run_messages or wrappers[0].inputs)


def _ends_with_tool_use(messages: list[ModelMessage]) -> bool:
    for message in reversed(messages):
        if message.role == "user" or message.calls:
            return bool(message.calls)
    return False


def _assign_purposes(
    calls: list[SpanNode], selection: ThreadSelection, main_thread: Thread, author: SpanNode | None
) -> dict[Span, CallPurpose]:
    threads_by_call = {node: thread for thread in selection.threads for node in thread.calls}
    purposes = {}
    for node in calls:
        thread = threads_by_call.get(node)
        if node is author:
            purposes[node.span] = CallPurpose.REPLY
        elif thread is None:
            purposes[node.span] = _get_nested_purpose(node)
        elif thread is not main_thread and thread not in selection.rivals:
            is_earlier = thread.calls[0].span.start < main_thread.calls[0].span.start
            is_handoff = is_earlier and thread.has_handed_off and not thread.has_side_instruction
            is_agent = len(thread.calls) > 1 or bool(node.span.tools and thread.answer)
            purposes[node.span] = (
                CallPurpose.HANDOFF if is_handoff else CallPurpose.SUB_AGENT if is_agent else CallPurpose.SIDE
            )
    return purposes


def _get_nested_purpose(node: SpanNode) -> CallPurpose:
    is_side = any(ancestor.span.kind in (SpanKind.CHECK, SpanKind.RETRIEVAL) for ancestor in node.iter_ancestors())
    return CallPurpose.SIDE if is_side else CallPurpose.SUB_AGENT


def _get_end_sort_key(node: SpanNode) -> tuple[int, int, str]:
    return node.span.end, node.span.start, node.span.id


def _find_wrappers(call: SpanNode | None, nodes: list[SpanNode]) -> list[Span]:
    """Return the agent and chain spans around `call`, outermost first, or else the trace's outermost such span."""
    enclosing_wrappers = (
        [node.span for node in call.iter_ancestors() if node.span.kind in WRAPPER_KINDS] if call else []
    )
    if enclosing_wrappers:
        return enclosing_wrappers[::-1]
    kinds = (SpanKind.AGENT,) if call else WRAPPER_KINDS
    candidates = [node for node in nodes if node.span.kind in kinds and not node.is_internal]
    if call:
        candidates = [
            node for node in candidates if node.span.start <= call.span.start and call.span.end <= node.span.end
        ]
    return [min(candidates, key=lambda node: (node.depth, -node.span.end)).span] if candidates else []


def _find_wrapper_reply(wrappers: list[Span], *, has_model: bool) -> tuple[Span, str] | None:
    for span in wrappers:
        if span.response_message.text and not (span.error or span.response_message.calls):
            return span, span.response_message.text
        if span.result is not None:
            text = _extract_text(span.result, "assistant", REPLY_KEYS) or ("" if has_model else to_text(span.result))
            text = split_reasoning(text)[1]
            return (span, text) if text.strip() else None
        if span.error:
            return None
    return None


def _find_model_reply(calls: list[SpanNode]) -> tuple[SpanNode | None, str]:
    """Return the one of a thread's `calls` that produced the reply, and its text.

    Text that accompanies a tool call, or that precedes the last call, is the reply only if the run succeeded.
    """
    last_call = calls[-1]
    ancestor_spans = [node.span for node in last_call.iter_ancestors()]
    has_ended = any(span.is_root or span.kind == SpanKind.AGENT for span in ancestor_spans)
    has_succeeded = has_ended and not any(span.error for span in ancestor_spans)
    for node in reversed(calls if has_succeeded else [last_call]):
        response = node.span.response_message
        for call in response.calls:
            if call.name in ANSWER_TOOLS:
                values = list(call.arguments.values()) if isinstance(call.arguments, dict) else []
                return node, to_text(values[0] if len(values) == 1 else call.arguments)
        if response.text and (not response.calls or (has_succeeded and node is last_call)):
            return node, response.text
        if not (node.span.outputs or node.span.error):
            break  # This call's output was not captured, and an earlier call is no substitute.
    return None, ""


def _find_model_question(first_call: Span, other_calls: list[Span]) -> str:
    """Return the question of `first_call`, or that of another call if `first_call` has it inside a template."""
    if first_call.dropped_attributes:
        return ""
    question = _find_last_question(first_call.inputs)
    # A call's question may instead be what an earlier call wrote, such as a rewritten query.
    outputs = {span.response_message.text.strip() for span in other_calls if span is not first_call}
    other_questions = (_find_last_question(span.inputs) for span in other_calls if span is not first_call)
    embedded = (text for text in other_questions if text and text in question and text.strip() not in outputs)
    return min(embedded, key=len, default=question)


def _is_from_earlier_turn(wrapper_question: str, model_question: str, first_call: Span, wrappers: list[Span]) -> bool:
    """Return whether `wrapper_question` belongs to an earlier turn than `model_question`.

    OpenInference reports the first message of a LangGraph state as the input, however old that message is.
    """
    state = get_first_value(parse_embedded_json(wrappers[0].result), "messages")
    for messages in (first_call.inputs, MessageReader().parse_messages(state, "")):
        remaining_messages = iter(messages)
        if (
            any(message.role == "user" and message.text == wrapper_question for message in remaining_messages)
            and any(message.role == "assistant" for message in remaining_messages)
            and any(message.role == "user" and message.text == model_question for message in remaining_messages)
        ):
            return True
    return False


def _find_last_question(messages: list[ModelMessage]) -> str:
    texts = [message.text for message in messages if message.role == "user"]
    task_texts = [text.removeprefix(TASK_PREFIX) for text in texts if text.startswith(TASK_PREFIX)]
    if task_texts:
        return task_texts[-1]
    # User-role text directly after a tool result is the framework's comment on that result.
    previous_messages = [None, *messages]
    user_texts = [
        message.text
        for message, previous in zip(messages, previous_messages, strict=False)
        if message.role == "user" and (not previous or previous.role != "tool")
    ]
    return (user_texts or texts or [""])[-1]


def _find_question_index(messages: list[ModelMessage], model_question: str) -> int:
    user_indexes = [index for index, message in enumerate(messages) if message.role == "user"]
    matching_indexes = [
        index for index in user_indexes if messages[index].text.removeprefix(TASK_PREFIX) == model_question
    ]
    return (matching_indexes or user_indexes or [-1])[-1]


def _find_wrapper_question(wrappers: list[Span], model_question: str) -> str:
    for span in wrappers:
        if span.inputs and (text := _find_last_question(span.inputs)):
            return text
        if span.input is not None:
            if text := _extract_text(span.input, "user", QUESTION_KEYS):
                return text
            # Among a function's arguments, the question is the one that appears in the model's input.
            texts = [text for text in _iter_strings(parse_embedded_json(span.input)) if text.strip()]
            if model_question:
                return max((text for text in texts if text in model_question and " " in text), key=len, default="")
            return texts[0] if len(texts) == 1 else to_text(span.input)
    return ""


def _extract_text(value: Any, role: str, keys: tuple[str, ...]) -> str:
    """Return the text of a wrapper's input or output `value`, if it is plain text or holds a message with `role`."""
    value = parse_embedded_json(value)
    if role == "assistant" and isinstance(alternatives := get_first_value(value, "choices", "candidates"), list):
        # The wrapper may return the provider's whole response.
        first_message = get_first_value(alternatives[0] if alternatives else None, "message", "content")
        value = first_message if detect_role(first_message) else value
    while isinstance(value, dict) and not detect_role(value):
        value = next((value[key] for key in keys if value.get(key)), None)
    if isinstance(value, str):
        is_unreadable = (
            OBJECT_REPR.match(value)
            or _PYTHON_LITERAL.match(value)
            or (looks_like_json(value) and parse_embedded_json(value) is value)
        )
        return "" if is_unreadable else value
    if isinstance(value, list) and value and all(isinstance(pair, list) and len(pair) == 2 for pair in value):
        value = [{"role": pair[0], "content": pair[1]} for pair in value]
    elif role == "assistant" and isinstance(value, list) and not any(isinstance(item, str) for item in value):
        value = join_chunks(value)
    messages = MessageReader().parse_messages(value, "")
    if role == "user":
        return _find_last_question(messages)
    return messages[-1].text if messages and messages[-1].role == role and not messages[-1].calls else ""


def _iter_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(item)
