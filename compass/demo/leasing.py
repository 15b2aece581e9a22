"""Record the invented leasing conversations as live turns, then explain and judge them."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import yaml
from django.utils import timezone

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Timer
from conversations.scheduler.timers import run_timer_batch
from conversations.schemas import Turn
from evaluation.judging.services import JUDGE_TASK, judge_conversations
from evaluation.reviews.feedback import FeedbackInput, record_feedback
from rationale.selectors import EXPLAIN_TASK
from rationale.services import explain_conversations

DEMO_AGENT_SLUG = "demo-leasing"
MODEL_CALL_STEP = {"type": "llm_call", "model": "invented-model"}


def read_script() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))


def load_leasing_conversations() -> None:
    script = read_script()
    existing_ids = set(Conversation.objects.filter(agent__slug=DEMO_AGENT_SLUG).values_list("external_id", flat=True))
    record_turns(
        [
            turn
            for position, conversation in reversed(list(enumerate(script["conversations"], start=1)))
            if conversation["id"] not in existing_ids
            for turn in _build_turns(conversation, script["prompt"], timedelta(minutes=25 * position))
        ]
    )
    # Skip the debounce, so that the first page already shows the results.
    timers = Timer.objects.filter(conversation__agent__slug=DEMO_AGENT_SLUG, due_at__isnull=False)
    while timers.update(due_at=timezone.now()):
        run_timer_batch(timers.filter(consumer=EXPLAIN_TASK), explain_conversations)
        run_timer_batch(timers.filter(consumer=JUDGE_TASK), judge_conversations)
    for conversation_spec in script["conversations"]:
        if "feedback" in conversation_spec and conversation_spec["id"] not in existing_ids:
            conversation = Conversation.objects.get(agent__slug=DEMO_AGENT_SLUG, external_id=conversation_spec["id"])
            record_feedback(
                conversation, conversation.messages.latest("pk"), FeedbackInput(**conversation_spec["feedback"])
            )


def build_tool_steps(tool_calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a step for each of `tool_calls`, preceded by the model call that requested it."""
    return [step for call in tool_calls for step in (MODEL_CALL_STEP, {"type": "tool_call", **call})]


def _build_turns(conversation: dict[str, Any], prompt: str, age: timedelta) -> Iterator[Turn]:
    """Yield the turns of a scripted `conversation` that started `age` ago."""
    prompt = prompt.replace(conversation.get("prompt_without", ""), "")
    for turn_number, turn_spec in enumerate(conversation["turns"], start=1):
        common_fields = {"created_at": timezone.now() - age + timedelta(minutes=2 * turn_number), "channel": "sms"}
        is_agent_turn = "kind" not in turn_spec and ("reply" in turn_spec or "steps" in turn_spec)
        trace_id = f"{conversation['id']}-{turn_number}" if is_agent_turn else None
        messages = []
        if "user" in turn_spec:
            messages.append(
                {"external_id": f"u{turn_number}", "role": "user", "content": turn_spec["user"], **common_fields}
            )
        if "reply" in turn_spec:
            reply_fields = {
                "content": turn_spec["reply"],
                "kind": turn_spec.get("kind"),
                "trigger": turn_spec.get("trigger"),
            }
            messages.append(
                {
                    "external_id": f"a{turn_number}",
                    "role": "assistant",
                    "trace_id": trace_id,
                    **reply_fields,
                    **common_fields,
                }
            )
        steps = build_tool_steps(turn_spec.get("steps", []))
        trace = {
            "trace_id": trace_id,
            "system_prompt": prompt,
            "steps": [*steps, MODEL_CALL_STEP] if "reply" in turn_spec else steps,
            "gaps": turn_spec.get("gaps"),
        }
        yield Turn.model_validate(
            {
                "agent": DEMO_AGENT_SLUG,
                "conversation": conversation["id"],
                "is_test": conversation.get("is_test"),
                "messages": messages,
                "trace": trace if trace_id and turn_spec.get("trace") != "lost" else None,
            }
        )
