"""Run cases concurrently against a target. A target that hangs fails one attempt, not the whole run."""

import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from django.db import connection
from django.utils import timezone
from pydantic import ValidationError

from conversations.db.concurrency import release_connection
from conversations.exceptions import InvalidInputError, format_validation_error
from conversations.schemas import Message, MessageKind, Role, Trace, Turn
from evaluation.models import PROBLEM_MESSAGE_ID, Attempt, TargetKind
from evaluation.runs.targets import InvalidResponseError, TargetClient

MAX_DETAIL_LENGTH = 2000


class AttemptRunner:
    """Builder of one attempt's conversation.

    `conversation_external_id` is unique to each runner, so a stateful target starts with no earlier state.
    """

    def __init__(self, attempt: Attempt, agent_slug: str) -> None:
        self.attempt, self._agent_slug = attempt, agent_slug
        self.conversation_external_id = f"run-{attempt.run_id}-{attempt.number}-{uuid4().hex[:16]}"
        self.turns: list[Turn] = []
        self.problem = ""
        self.awaits_trace = False
        self.deadline = inf
        self.elapsed_seconds = 0.0
        self._unanswered_messages: list[Message] = []
        self._is_finished = False
        self._lock = threading.Lock()

    def run_turns(self, target: TargetClient, timeout: float, stop_event: threading.Event) -> bool:
        """Send each turn of the case to `target`. Return False if the attempt timed out or was stopped meanwhile."""
        history: list[dict[str, str]] = []
        for turn_number, text in enumerate(self.attempt.case.turns, 1):
            if stop_event.is_set():
                return False
            self._unanswered_messages = [
                Message(external_id=f"u{turn_number}", role=Role.USER, content=text, created_at=timezone.now())
            ]
            history.append({"role": "user", "content": text})
            request = {
                "conversation": self.conversation_external_id,
                "messages": [dict(message) for message in history],
            }
            trace_id, start_time = uuid4().hex, time.monotonic()
            self.deadline = start_time + timeout
            try:
                reply, trace = _parse_response(
                    target.send_request(request, trace_id, timeout), f"a{turn_number}", trace_id
                )
            except InvalidResponseError as error:
                return self.try_finish(str(error), error.detail)
            except BaseException as error:  # Even `sys.exit()` in a target must end only this attempt.
                return self.try_finish(f"the target raised {type(error).__name__}", traceback.format_exc(-3))
            with self._lock:
                if self._is_finished:
                    return False
                self.deadline, self.elapsed_seconds = inf, self.elapsed_seconds + time.monotonic() - start_time
                self.awaits_trace |= trace is None and target.kind == TargetKind.HTTP
                self._append_turn([*self._unanswered_messages, reply], trace)
            history.append({"role": "assistant", "content": reply.content})
        return self.try_finish()

    def try_finish(self, problem: str = "", detail: str = "", *, deadline_cutoff: float = inf) -> bool:
        """Mark the attempt as finished, and return True to the one caller that does so.

        Do nothing if `self.deadline` is later than `deadline_cutoff`. A `problem` is recorded as an audit message.
        """
        with self._lock:
            if self._is_finished or self.deadline > deadline_cutoff:
                return False
            self._is_finished, self.problem = True, problem[:200]
            if problem:
                audit_text = f"No valid response: {problem}.\n\n{detail[-MAX_DETAIL_LENGTH:]}".strip()
                audit_message = Message(
                    external_id=PROBLEM_MESSAGE_ID, role=Role.ASSISTANT, kind=MessageKind.AUDIT, content=audit_text
                )
                self._append_turn([*self._unanswered_messages, audit_message], None)
            return True

    def _append_turn(self, messages: list[Message], trace: Trace | None) -> None:
        self.turns.append(
            Turn(agent=self._agent_slug, conversation=self.conversation_external_id, messages=messages, trace=trace)
        )


def _parse_response(response: Any, message_id: str, trace_id: str) -> tuple[Message, Trace | None]:
    """Parse a string, a `{"reply": ...}` object or an OpenAI chat completion into a reply and its inline trace."""
    fields = response if isinstance(response, dict) else {"reply": response}
    if "reply" not in fields:
        with suppress(LookupError, TypeError, AttributeError):
            fields = {**fields, "reply": _extract_completion_text(fields["choices"][0]["message"])}
    if not isinstance(fields.get("reply"), str):
        raise InvalidResponseError("the response has no reply text", repr(response)[:MAX_DETAIL_LENGTH])
    trace = None
    if (raw_trace := fields.get("trace")) is not None:
        # Use a new ID, since the agent may also export spans under the `trace_id` of the request.
        trace_id = uuid4().hex
        try:
            trace = Trace.model_validate({**dict(raw_trace), "trace_id": trace_id})
        except (ValueError, TypeError, InvalidInputError) as error:
            cause = format_validation_error(error) if isinstance(error, ValidationError) else "it is not an object"
            trace = Trace(trace_id=trace_id, gaps=[f"the trace could not be read: {cause}"])
    try:
        artifacts = fields.get("artifacts") or []
        message_fields = {"external_id": message_id, "trace_id": trace_id, "created_at": timezone.now()}
        return Message(role=Role.ASSISTANT, content=fields["reply"], artifacts=artifacts, **message_fields), trace
    except ValidationError as error:
        raise InvalidResponseError(
            "the response's artifacts are not a list of objects", format_validation_error(error)
        ) from None


def _extract_completion_text(message: dict[str, Any]) -> Any:
    if message.get("tool_calls"):
        raise InvalidResponseError("the response asks for a tool call, and Compass runs no tools")
    content = message.get("refusal") or message["content"]
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content


class AttemptRunnerPool:
    """Thread pool for `AttemptRunner`s.

    It does not use `ThreadPoolExecutor`, because a hung call cannot be interrupted: its thread must be abandoned and
    replaced.
    """

    def __init__(self, target: TargetClient, concurrency: int, timeout: float) -> None:
        self._target, self._timeout, self._concurrency = target, timeout, concurrency
        self._pending_queue: SimpleQueue[AttemptRunner | None] = SimpleQueue()
        self._finished_queue: SimpleQueue[AttemptRunner] = SimpleQueue()
        self._stop_event = threading.Event()
        self.pending_runners: set[AttemptRunner] = set()
        for _ in range(concurrency):
            self._start_thread()

    def submit_runner(self, runner: AttemptRunner) -> None:
        self.pending_runners.add(runner)
        self._pending_queue.put(runner)

    def collect_finished(self, timeout: float) -> Iterator[AttemptRunner]:
        """Yield the runners that finish within `timeout` seconds, returning early if none is pending."""
        deadline = time.monotonic() + timeout
        for runner in self.pending_runners:
            if runner.try_finish("timed out", deadline_cutoff=time.monotonic()):
                self._finished_queue.put(runner)
                self._start_thread()
        with suppress(Empty):
            while self.pending_runners:
                self.pending_runners.remove(
                    runner := self._finished_queue.get(timeout=max(0, deadline - time.monotonic()))
                )
                yield runner

    def stop_threads(self) -> None:
        self._stop_event.set()
        for _ in range(self._concurrency):
            self._pending_queue.put(None)

    def _start_thread(self) -> None:
        threading.Thread(target=self._process_queue, name="attempt", daemon=True).start()

    def _process_queue(self) -> None:
        try:
            while (runner := self._pending_queue.get()) and runner.run_turns(
                self._target, self._timeout, self._stop_event
            ):
                release_connection()
                self._finished_queue.put(runner)
        finally:
            connection.close()
