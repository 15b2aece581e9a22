"""Run the assistant as a target: convert messages to a guarded reply, its artifacts and its trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from django.utils import timezone

from compass.assistant.catalog import Catalog, Catalogs, load_catalogs
from compass.assistant.memory import rebuild_context, select_catalog
from compass.assistant.plan import Plan
from compass.assistant.planners import llm
from compass.assistant.planners.rules.planner import plan_question
from compass.assistant.query.executor import QueryResult, ResultRow, execute_query
from compass.assistant.query.resolver import Query, UnresolvedPlanError, resolve_plan
from compass.assistant.rendering.renderer import render_result, render_unresolved
from conversations.exceptions import InputTooLargeError, InvalidInputError
from conversations.llm import client
from conversations.schemas import Step, StepType, Trace
from evaluation.judging.guard import guard

MAX_QUESTION_LENGTH = 2000
GUARD_CHECKS: list[Any] = ["not_empty", "citations", "artifacts_agree", "figures"]
# Re-sorting is a valid repair only if it also puts the ranks in order. Otherwise the wrong rows were selected.
RANKING_CHECKS: list[Any] = ["order", "limit", {"order": {"by": "rank", "direction": "asc"}}]

ChatMessages = list[dict[str, str]]


def handle_request(request: dict[str, Any]) -> dict[str, Any]:
    return answer_question(request["messages"], load_catalogs())


def answer_question(messages: ChatMessages, catalogs: Catalogs) -> dict[str, Any]:
    steps: list[Step] = []
    with _record_stage(steps, "receive") as step:
        *earlier_questions, question = _extract_questions(messages)
        catalog = select_catalog([*earlier_questions, question], catalogs)
        step.input = {"question": question}
        step.output = {"earlier_questions": len(earlier_questions), "approved_sources": len(catalog.sources)}
    with _record_stage(steps, "plan", StepType.DECISION) as step:
        plan = _create_plan(messages, catalog, step)
        step.output = plan.model_dump(mode="json")

    checks, rerender, artifacts = GUARD_CHECKS, None, list[ResultRow]()
    try:
        with _record_stage(steps, "resolve") as step:
            query = resolve_plan(plan, catalog)
            step.output = query.to_snapshot()
        with _record_stage(steps, "execute") as step:
            result = execute_query(query, catalog)
            step.output = result.to_snapshot()
    except UnresolvedPlanError as unresolved:
        step.output = unresolved.to_snapshot()
        with _record_stage(steps, "render") as step:
            reply = render_unresolved(unresolved)
            step.output = {"artifacts": []}
    else:
        with _record_stage(steps, "render") as step:
            reply, artifacts = render_result(query, result)
            # Omit the reply text from the trace, where it would count as evidence for its own figures.
            step.output = {"artifacts": [artifact["type"] for artifact in artifacts]}
        if artifacts and "sort" in artifacts[0]:
            checks, rerender = (
                [*GUARD_CHECKS, *RANKING_CHECKS],
                lambda repaired: _render_repaired_reply(repaired, query, result),
            )

    trace = Trace(trace_id="draft", system_prompt="", steps=steps)
    # The renderer computes nothing, so a figure that the execute stage did not return is wrong.
    guard_result = guard(
        question, reply, trace=trace, artifacts=artifacts, checks=checks, render=rerender, block_unverified_values=True
    )
    return {
        "reply": guard_result.reply,
        "artifacts": guard_result.artifacts,
        "trace": {
            "system_prompt": "",
            "steps": [step.model_dump(exclude_defaults=True) for step in (*steps, guard_result.step)],
        },
    }


@contextmanager
def _record_stage(steps: list[Step], name: str, step_type: StepType = StepType.STAGE) -> Iterator[Step]:
    steps.append(step := Step(type=step_type, name=name, started_at=timezone.now()))
    try:
        yield step
    finally:
        step.ended_at = timezone.now()


def _extract_questions(messages: ChatMessages) -> list[str]:
    if not messages or messages[-1]["role"] != "user" or not messages[-1]["content"].strip():
        raise InvalidInputError("there is no question: the last message must be the user's, and not empty")
    if len(messages[-1]["content"]) > MAX_QUESTION_LENGTH:
        raise InputTooLargeError(f"a question holds at most {MAX_QUESTION_LENGTH:,} characters")
    return [message["content"][:MAX_QUESTION_LENGTH] for message in messages if message["role"] == "user"]


def _create_plan(messages: ChatMessages, catalog: Catalog, step: Step) -> Plan:
    if not (client.is_configured() and catalog.sources):
        *earlier_questions, question = _extract_questions(messages)
        step.model = "keyless"
        return plan_question(question, rebuild_context(earlier_questions, catalog), catalog)
    response = llm.generate_plan(messages, catalog)
    step.model, step.input_tokens, step.output_tokens = response.model, response.input_tokens, response.output_tokens
    plan = llm.sanitize_plan(response.value, messages, catalog)
    if plan.kind != response.value.kind:
        step.attributes = {"refused_plan": response.value.model_dump(mode="json", exclude_defaults=True)}
    return plan


def _render_repaired_reply(artifacts: list[ResultRow], query: Query, result: QueryResult) -> str:
    return render_result(query, replace(result, rows=artifacts[0]["rows"]))[0]
