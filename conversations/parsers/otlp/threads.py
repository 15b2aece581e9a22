"""Selection of the model calls that answered the user, among those of routers, titles, summaries and other agents.

A thread is the calls of one agent loop. No convention marks the thread that answers, so each is scored by the signs of
a side call, and the selection is uncertain unless those signs separate it from every other thread.
"""

import re
from dataclasses import dataclass, field
from itertools import islice, pairwise

from conversations.encoding.text import to_text
from conversations.parsers.json_values import looks_like_json
from conversations.parsers.otlp.spans import Span, SpanKind
from conversations.parsers.otlp.tree import SpanNode

# Scores are pairwise, so only this many of the last threads compete.
MAX_COMPETING_THREADS = 12
# A prompt states its task at the start or the end.
INSTRUCTION_LENGTH = 300
MAX_LABEL_WORD_COUNT = 8
MAX_TITLE_LENGTH = 120
# The last thread usually answers, so it loses with confidence only by this margin.
DECISIVE_MARGIN = 2

_CHAT = r"(?:chat|conversation|dialog(?:ue)?|thread|session|transcript|exchange)"
_CHAT_TITLE_INSTRUCTION = re.compile(
    rf"\btitles?\b[^.\n]{{0,60}}\b{_CHAT}|\b{_CHAT} (?:an? (?:\w+ )?)?titles?\b|\bname (?:for )?(?:this|the) {_CHAT}",
    re.IGNORECASE,
)
_TITLE_INSTRUCTION = re.compile(
    rf"{_CHAT_TITLE_INSTRUCTION.pattern}|\b(?:write|generate|create|suggest|give|produce)s?\b[^.\n]{{0,40}}\btitles?\b",
    re.IGNORECASE,
)
_SIDE_INSTRUCTION = re.compile(
    rf"\bsummar\w+[^.\n]{{0,30}}\b{_CHAT}|\b{_CHAT} summar"
    r"|\b(?:suggest|generate|propose)s?\b[^.\n]{0,40}\bfollow-up questions"
    r"|\b(?:extract|update)s?\b[^.\n]{0,40}\b(?:memor(?:y|ies)|user profile)"
    r"|^\W*(?:you (?:are an? )?)?(?:rout(?:e|er|ing)|classif(?:y|ier)|categori[sz]e|moderat(?:e|or)|grade)\b",
    re.IGNORECASE,
)
# Such a call precedes the answer. An answering prompt may use these words too, so they count only before one.
_PREPARATION_INSTRUCTION = re.compile(
    r"\b(?:rewrite|rephrase|reformulate|condense)\b[^.\n]{0,60}\b(?:question|quer)|\bstand-?alone (?:question|query)"
    r"|\bsearch quer|\b(?:make|write|create|draft|produce|devise)\b[^.\n]{0,30}\bplan\b|\bplanner\b|\bintent\b",
    re.IGNORECASE,
)
_SIDE_NAME = re.compile(r"title|classif|moderat|guardrail|follow.?up|memor(?:y|ies)|summariz", re.IGNORECASE)
_ROLE_LABEL = re.compile(r"""\b(?:user|human|customer)["']?\s*[:>,]""", re.IGNORECASE)
# The markup by which a text agent requests a tool, or is given its result.
_TOOL_MARKUP = re.compile(r"^\s*(?:Action|Observation|Code|Tool\b[^:\n]{0,30}):|```|</?\w+>", re.MULTILINE)
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f\u061f\u0964]")


@dataclass(eq=False)
class Thread:
    calls: list[SpanNode]
    # Whether its prompt asks for something other than an answer, and the sum of all signs of a side call.
    has_side_instruction: bool = False
    side_score: int = 0
    # Whether it only prepares the input of a later step, as a query rewriter or a planner does.
    is_preparation: bool = False

    @property
    def answer(self) -> str:
        """Return the text with which the thread ended, or "" if it failed or requested a tool."""
        response = self.calls[-1].span.response_message
        return "" if response.calls else response.text.strip()

    @property
    def question(self) -> str:
        return _find_last_user_text(self.calls[0].span)

    @property
    def has_handed_off(self) -> bool:
        return bool(self.calls[-1].span.response_message.calls)


@dataclass
class ThreadSelection:
    # In order of their last call's end.
    threads: list[Thread]
    selected: Thread
    # The other threads that may have written the reply.
    rivals: list[Thread] = field(default_factory=list)


def select_thread(calls: list[SpanNode], nodes: list[SpanNode]) -> ThreadSelection:
    """Group `calls`, which are in order of their end, into threads and select the one that answered.

    `nodes` is the whole trace.
    """
    threads = _group_calls(calls)
    if len(threads) == 1:
        return ThreadSelection(threads, threads[0], _find_finished_part(threads[0], calls))
    competitors = threads[-MAX_COMPETING_THREADS:]
    is_in_agent = any(thread.calls[-1].agent_depth for thread in competitors)
    queries = [to_text(node.span.input) for node in nodes if node.span.kind == SpanKind.RETRIEVAL]
    for thread in competitors:
        _score_thread(thread, [other for other in competitors if other is not thread], is_in_agent)
        thread.is_preparation |= bool(answer := thread.answer) and any(answer in query for query in queries)
    selected = competitors[-1]
    for earlier in reversed(competitors[:-1]):
        if _displaces_thread(earlier, selected):
            selected = earlier
    index = competitors.index(selected)
    rivals = [
        thread
        for thread in competitors[:index]
        if thread.answer and not thread.is_preparation and thread.side_score <= selected.side_score
    ]
    rivals += (
        thread
        for thread in competitors[index + 1 :]
        if thread.answer and thread.side_score - selected.side_score < DECISIVE_MARGIN
    )
    rivals += _find_finished_part(selected, calls)
    return ThreadSelection(threads, selected, [thread for thread in rivals if thread.answer != selected.answer])


def is_title_thread(thread: Thread) -> bool:
    """Detect a call that only names the conversation, without another thread to compare it with."""
    span = thread.calls[0].span
    if len(thread.calls) > 1 or span.tools or not _is_label(thread.answer):
        return False
    # A user may ask for a title too, but not with the transcript in the same message.
    template = thread.question if not span.system and _ROLE_LABEL.search(thread.question) else ""
    first_sentence = _SENTENCE_END.split((span.system or "")[:INSTRUCTION_LENGTH], maxsplit=1)[0]
    return _has_instruction(_CHAT_TITLE_INSTRUCTION, [first_sentence, template])


def is_transcript_task(thread: Thread) -> bool:
    """Detect a call that summarizes or grades a transcript. Alone in a trace, it may be a side call or the product."""
    question = thread.question
    return (
        len(thread.calls) == 1
        and bool(_ROLE_LABEL.search(question))
        and _has_side_instruction([thread.calls[0].system or "", question], thread.answer)
    )


def is_side_task(call: SpanNode) -> bool:
    """Return whether the system prompt of `call` asks for a title, a summary or the like, and it has no tools."""
    return not call.span.tools and _has_side_instruction([call.system or ""], call.span.response_message.text)


def is_followed_up(earlier: Thread, later: Thread) -> bool:
    """Return whether `later` was given the answer of `earlier` as chat history, and then a further request."""
    if earlier.calls[0] is later.calls[0]:
        return True
    inputs = later.calls[0].span.inputs
    return later.question != earlier.question and any(
        message.role == "assistant" and message.text.strip() == earlier.answer and next_message.role == "user"
        for message, next_message in pairwise(inputs)
    )


def _group_calls(calls: list[SpanNode]) -> list[Thread]:
    threads_by_prompt: dict[str | None, Thread] = {}
    threads_by_call: dict[SpanNode, Thread] = {}
    previous = None
    for node in calls:
        span = node.span
        if node.continues in threads_by_call:
            thread: Thread | None = threads_by_call[node.continues]
        elif not span.inputs and not span.system:
            thread = previous
        else:
            thread = threads_by_prompt.get(node.system or None)
        if thread and _belongs_to_thread(node, thread):
            thread.calls.append(node)
        else:
            thread = Thread([node])
        previous = threads_by_call[node] = threads_by_prompt[node.system or None] = thread
    return list(dict.fromkeys(reversed(threads_by_call.values())))[::-1]


def _belongs_to_thread(node: SpanNode, thread: Thread) -> bool:
    """Return whether `node`, which has the prompt of `thread`, is a further step or a retry of it."""
    span, answer = node.span, thread.answer
    if not answer or not span.inputs:
        return True
    question = _find_last_user_text(span)
    if question == thread.question:
        return True
    has_answer_in_history = bool(node.continues) or any(
        message.role == "assistant" and answer in message.text for message in span.inputs
    )
    if not has_answer_in_history:
        # A text agent may keep its earlier steps in one growing message.
        return bool(thread.question) and question.startswith(thread.question) and answer[:40] in question
    # The application may append a request for a title to the finished exchange. A tool's output is no such request.
    return len(question) > INSTRUCTION_LENGTH or not _has_side_instruction([question], span.response_message.text)


def _find_finished_part(thread: Thread, calls: list[SpanNode]) -> list[Thread]:
    """Return the first part of `thread` that answered, if the next call was given a further request.

    The request may be the application's, as for suggested questions, or the user's next message.
    """
    if all(not node.span.inputs or node.span.inputs[-1].role != "user" for node in thread.calls[1:]):
        return []
    further_requests = (
        (index, request)
        for index, (previous, node) in enumerate(pairwise(thread.calls), start=1)
        if (request := _find_further_request(Thread([previous]), node.span, thread.answer))
    )
    for index, request in islice(further_requests, MAX_COMPETING_THREADS):
        own_calls = set(thread.calls)
        other_texts = (node.span.response_message.text.strip() for node in calls if node not in own_calls)
        is_feedback = any(text and text in request for text in other_texts)
        if not is_feedback:
            return [Thread(thread.calls[:index])]
    return []


def _find_further_request(part: Thread, next_call: Span, final_answer: str) -> str:
    """Return the user message that `next_call` got after `part` answered, unless it is a retry or a tool's output."""
    if not next_call.inputs or (request := next_call.inputs[-1]).role != "user" or part.answer in ("", final_answer):
        return ""
    is_retry = request.text.strip() == part.question
    is_tool_use = any(_TOOL_MARKUP.search(text) or _is_structured(text) for text in (part.answer, request.text))
    return "" if is_retry or is_tool_use else request.text


def _score_thread(thread: Thread, others: list[Thread], is_in_agent: bool) -> None:
    first_call, last_call = thread.calls[0], thread.calls[-1]
    question, answer = thread.question, thread.answer
    quoted_questions = [other.question for other in others if other.question and other.question in question]
    # Exclude the user's own words, which may ask for a title or a summary.
    template = question.replace(max(quoted_questions, key=len), " ") if quoted_questions else question
    is_question_quoted = any(question in other.question for other in others)
    is_agent_loop = (
        any(message.role == "tool" for message in last_call.span.inputs[-1:])
        or len(last_call.span.inputs) > len(first_call.span.inputs) > 0
        or bool(answer and last_call.span.tools)
    )
    instructions = [first_call.system or "", "" if is_question_quoted else template]
    thread.has_side_instruction = not is_agent_loop and _has_side_instruction(instructions, answer)
    thread.is_preparation = not is_agent_loop and _has_instruction(_PREPARATION_INSTRUCTION, instructions)
    quotes_transcript = bool(quoted_questions and template.strip()) and (
        bool(_ROLE_LABEL.search(template)) or any(_consumes_answer(thread, other) for other in others)
    )
    is_data = _is_label(answer) or _is_structured(answer) or (thread.has_handed_off and len(thread.calls) == 1)
    # The span around all threads is named for the whole agent.
    shared_nodes = {node for other in others for node in other.calls[-1].iter_ancestors()}
    own_nodes = [last_call, *(node for node in last_call.iter_ancestors() if node not in shared_nodes)]
    thread.side_score = (
        DECISIVE_MARGIN * thread.has_side_instruction
        + quotes_transcript
        + is_data
        + any(_SIDE_NAME.search(node.span.name) for node in own_nodes)
        + (is_in_agent and not last_call.agent_depth)
        - is_agent_loop
    )


def _displaces_thread(earlier: Thread, later: Thread) -> bool:
    """Return whether `earlier` is more likely than `later` to be the thread that answered."""
    margin = later.side_score - earlier.side_score
    if not earlier.answer or earlier.is_preparation:
        # A later call is expected after it, and only loses if it is evidently no answer.
        return later.has_side_instruction and margin >= DECISIVE_MARGIN
    if not later.answer and not later.has_handed_off:
        return margin >= DECISIVE_MARGIN
    is_next_stage = bool(later.answer) and not _is_label(later.answer) and _consumes_answer(later, earlier)
    return margin >= DECISIVE_MARGIN or (margin > 0 and not is_next_stage)


def _consumes_answer(thread: Thread, other: Thread) -> bool:
    answer = other.answer
    return not _is_label(answer) and bool(answer) and answer in thread.question


def _has_side_instruction(texts: list[str], answer: str) -> bool:
    return _has_instruction(_SIDE_INSTRUCTION, [text[:INSTRUCTION_LENGTH] for text in texts]) or (
        len(answer) <= MAX_TITLE_LENGTH and _has_instruction(_TITLE_INSTRUCTION, texts)
    )


def _has_instruction(pattern: re.Pattern[str], texts: list[str]) -> bool:
    return any(
        pattern.search(text[:INSTRUCTION_LENGTH]) or pattern.search(text[-INSTRUCTION_LENGTH:]) for text in texts
    )


def _is_label(text: str) -> bool:
    return 0 < len(text.split(maxsplit=MAX_LABEL_WORD_COUNT)) <= MAX_LABEL_WORD_COUNT and not _SENTENCE_END.search(text)


def _is_structured(text: str) -> bool:
    return looks_like_json(text.removeprefix("```json"))


def _find_last_user_text(span: Span) -> str:
    return next((message.text.strip() for message in reversed(span.inputs) if message.role == "user"), "")
