"""Builders of the invented data that test modules share."""

from random import Random

from django.apps import apps
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client

from compass.operations.backup import set_last_id
from conversations.agents import ensure_agent
from conversations.auth.api_keys import create_api_key
from conversations.ingestion.service import record_turns
from conversations.models import Alert, Conversation, Membership, Message
from conversations.schemas import Transcript, Turn
from evaluation.batches.schemas import BatchSpec
from evaluation.batches.services import save_batch
from evaluation.checks.dialogue import Dialogue
from evaluation.checks.registry import Check
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.judging.services import judge_conversation
from evaluation.reviews.agreement import SecondOpinion, record_human_verdict
from evaluation.reviews.classification import ReviewInput, classify_conversations
from evaluation.reviews.feedback import FeedbackInput, record_feedback
from evaluation.reviews.replay_cases import Replay, create_replay_case
from evaluation.runs.executor import execute_run
from evaluation.runs.services import RunOptions, create_run
from evaluation.runs.target_settings import TargetSpec, save_target
from evaluation.runs.targets import FunctionTarget
from evaluation.scorecards.publication import publish_scorecard
from rationale.evidence.collect import evidence_for
from rationale.explainers.rules import KeylessExplainer
from rationale.schemas import Citation, Finding, RationaleOutcome
from rationale.services import explain_conversation
from rationale.writer import RationaleUpdate, save_rationales
from tests.support.turns import build_turn_json


def build_turn(*args, **kwargs):
    return Turn.model_validate(build_turn_json(*args, **kwargs))


def create_user(role, *agents, name=None):
    """Create a staff user with `role` for `agents`, or for every agent if `agents` is empty."""
    user = User.objects.create_user(name or "-".join([role, *agents]), password="a long password", is_staff=True)
    Membership.objects.create(user=user, role=role).agents.set(map(ensure_agent, agents))
    return user


def create_logged_in_client(user):
    client = Client()
    client.force_login(user)
    return client


def build_evidence_turn(reply, *, user="Hello", result=None, tool_input=None, steps=(), prompt="", number=1, **trace):
    tool_steps = (
        [{"type": "tool_call", "name": "look_up", "input": tool_input, "output": result}] if result is not None else []
    )
    steps = [*tool_steps, *steps, {"type": "llm_call"}]
    return Turn(
        agent="tests",
        conversation="c",
        messages=[
            {"external_id": f"u{number}", "role": "user", "content": user},
            {"external_id": f"a{number}", "role": "assistant", "content": reply, "trace_id": f"t{number}"},
        ],
        trace={"trace_id": f"t{number}", "system_prompt": prompt, "steps": steps, **trace},
    )


def collect_all_evidence(*turns):
    transcript = Transcript.from_turns(turns)
    return list(evidence_for(transcript, [message.external_id for message in transcript.messages if message.is_reply]))


def build_reply_evidence(reply, **overrides):
    return collect_all_evidence(build_evidence_turn(reply, **overrides))[0]


def build_long_prompt(section):
    """Return a 100 KB system prompt with `section` at an offset of about 80 KB."""
    filler = [f"## Topic {number}\n{'Be kind and brief about this matter. ' * 27}\n" for number in range(100)]
    return "You help tenants.\n" + "".join(filler[:80]) + section + "".join(filler[80:])


def build_turn_spec(reply, *, question="Hello?", steps=None, prompt="", gaps=(), artifacts=()):
    """Return one turn's specification for `build_turns`. With `steps=None`, the turn has no trace."""
    return {"asked": question, "reply": reply, "steps": steps, "prompt": prompt, "gaps": gaps, "artifacts": artifacts}


def build_turns(turn_specs, conversation="c-1", agent="leasing", first_number=1):
    turns = []
    for number, spec in enumerate(turn_specs, first_number):
        trace_id = f"{conversation}-t{number}"
        reply = {"role": "assistant", "content": spec["reply"], "trace_id": trace_id, "artifacts": spec["artifacts"]}
        messages = [
            {"external_id": f"u{number}", "role": "user", "content": spec["asked"]},
            {"external_id": f"a{number}", **reply},
        ]
        trace = {"trace_id": trace_id, "system_prompt": spec["prompt"], "steps": spec["steps"], "gaps": spec["gaps"]}
        trace = None if spec["steps"] is None else trace
        turns.append(Turn(agent=agent, conversation=conversation, messages=messages, trace=trace))
    return turns


def run_check(check, *turn_specs):
    return Check.from_config(check).evaluate_conversation(Dialogue(Transcript.from_turns(build_turns(turn_specs))))


def build_tool_step(name, input=None, output=None, **overrides):
    return {"type": "tool_call", "name": name, "input": input, "output": output, **overrides}


def build_table_artifact(*pairs, **overrides):
    return {
        "type": "table",
        "columns": [{"key": "name", "label": "District"}, {"key": "pay", "label": "Pay"}],
        "rows": [{"name": name, "pay": pay} for name, pay in pairs],
        "citations": [{"marker": 1}],
        **overrides,
    }


def build_markdown_table(*pairs):
    return "\n".join(["| District | Pay |", "| --- | ---: |", *(f"| {name} | {pay} |" for name, pay in pairs)])


DAYS = ["Monday", "Tuesday", "Friday", "Sunday"]


def build_batch_json(days=DAYS, **overrides):
    cases = [
        {"id": day, "dimension": "selection", "turns": [f"Is {day} free?"], "checks": [{"contains": day}]}
        for day in days
    ]
    return {"slug": "tours", "agent": "leasing", "kind": "scorecard", "cases": cases, **overrides}


def create_batch(days=DAYS, **overrides):
    return save_batch(BatchSpec.model_validate(build_batch_json(days, **overrides)))


def get_requested_day(request):
    return request["messages"][-1]["content"].split()[1]


def answer_correctly(request):
    return f"{get_requested_day(request)} is free."


def build_target_failing_on(*days):
    return lambda request: "No idea." if get_requested_day(request) in days else answer_correctly(request)


def create_pending_run(target, batch=None, **options):
    target = FunctionTarget(target) if callable(target) else target
    batch = batch or create_batch()
    return create_run(
        batch, batch.agent or ensure_agent("leasing"), target, RunOptions(**{"attempts": 2, "build": "b1", **options})
    ), target


def create_finished_run(target=answer_correctly, batch=None, **options):
    run, target = create_pending_run(target, batch, **options)
    execute_run(run.pk, target)
    run.refresh_from_db()
    return run


def build_marked_turn_json(marker, number=1, conversation=None, agent="leasing"):
    """Return a turn's JSON with `marker` in every field that a sender supplies."""
    turn = build_turn_json(
        number, conversation or f"c-{marker}", agent, f"It costs $987 for {marker}.", end_user=f"user-{marker}"
    )
    turn["messages"][0]["content"] = f"What does {marker} cost?"
    turn["messages"][1]["artifacts"] = [{"type": "table", "title": marker, "columns": [], "rows": []}]
    turn["trace"]["system_prompt"] += f"\n## Caller {marker}\nThey asked about {marker}."
    turn["trace"]["history"] = [{"role": "user", "content": f"Earlier, {marker}."}]
    turn["trace"]["tools"] = [{"name": f"find_{marker}"}]
    turn["trace"]["steps"][1] |= {"name": f"find_{marker}", "output": {"item": marker, "price": 450}}
    return turn


def create_reviewed_conversation(marker, agent="leasing", title="Wrong price"):
    """Create a conversation whose Why, verdicts, feedback, review and replay case all contain `marker`."""
    recorded = record_turns([Turn.model_validate(build_marked_turn_json(marker, agent=agent))]).turns[0]
    explain_conversation(recorded.conversation.pk)
    judge_conversation(recorded.conversation.pk)
    conversation = Conversation.objects.get(pk=recorded.conversation.pk)
    record_feedback(
        conversation, conversation.messages.last(), FeedbackInput(rating="down", comment=f"{marker} is cheaper")
    )
    record_human_verdict(
        conversation.verdicts.filter(result="fail")[0], SecondOpinion(result="fail", reason=marker), reviewer="ana"
    )
    classify_conversations(
        [conversation], ReviewInput(classification="product_bug", note=f"About {marker}", title=title), reviewer="ana"
    )
    create_replay_case(conversation, Replay(contains=marker))
    return conversation


def populate_agent_tables(agent, marker, first_id):
    """Create rows for `agent` in every agent-scoped table, with primary keys starting at `first_id`."""
    with connection.cursor() as cursor:
        for model in apps.get_models():
            if model._meta.auto_field:
                set_last_id(cursor, model, first_id - 1)
    conversation = create_reviewed_conversation(marker, agent, title=marker)
    save_criterion(CriterionSpec(agent=agent, slug=marker, name=marker, checks=[{"contains": marker}]))
    batch = create_batch([marker], agent=agent, slug=marker, scenarios=[{"slug": marker, "title": marker}])
    publish_scorecard(create_finished_run(batch=batch, build=marker), published_by=marker, waiver=marker)
    save_target(TargetSpec(agent=agent, name=marker, url=f"http://127.0.0.1/{marker}"))
    create_api_key(marker, ["read"], conversation.agent)
    create_user("viewer", agent, name=marker)
    Alert.objects.create(kind="coverage", agent=conversation.agent, message=marker)


def dump_all_tables():
    """Return all rows of each table, keyed by model label."""
    return {
        model._meta.label: [
            {name: bytes(value) if isinstance(value, memoryview) else value for name, value in row.items()}
            for row in model._base_manager.order_by("pk").values()
        ]
        for model in apps.get_models(include_auto_created=True)
    }


UNGROUNDED_REPLY = "The tour costs $77."


def create_judged_conversation(*turns):
    conversation = record_turns(turns).turns[0].conversation
    explain_conversation(conversation.pk)
    judge_conversation(conversation.pk)
    return conversation


def list_failed_conversations(run):
    return [attempt.conversation for attempt in run.attempts.filter(outcome="fail").order_by("case", "number")]


def create_review_scenario(name, scale, text="Not what I asked."):
    """Create runs and live conversations in proportion to `scale`. Return (scorecard, conversation, punchlist item)."""
    days = [f"{name}{number}" for number in range(2 * scale)]
    batch = create_batch(days, slug=name)
    for build in range(scale):
        run = create_finished_run(build_target_failing_on(*days[:scale]), batch, build=f"{name}-{build}")
        [review, *_] = classify_conversations(
            list_failed_conversations(run),
            ReviewInput(classification="product_bug", note=text, title=text),
            reviewer="qa",
        )
        scorecard = publish_scorecard(run, published_by="qa")
        conversation = create_judged_conversation(
            *(
                build_turn(number, f"{name}-{build}", reply=f"{UNGROUNDED_REPLY} {text} {number}")
                for number in range(2 * scale)
            )
        )
        record_feedback(conversation, conversation.messages.last(), FeedbackInput(rating="down", comment=text))
        record_human_verdict(
            conversation.verdicts.filter(result="fail").first(),
            SecondOpinion(result="fail", reason=text),
            reviewer="qa",
        )
        create_replay_case(conversation, Replay())
    return scorecard, conversation, review.item


def create_agent_configuration(name):
    """Create one row for each of the agent's configuration pages."""
    agent = ensure_agent(name)
    create_api_key(name, ["read"], agent)
    create_user("viewer", name, name=name)
    save_target(TargetSpec(agent=name, name=name, url="http://127.0.0.1:1/"))
    save_criterion(CriterionSpec(agent=name, slug=name, checks=["not_empty"]))
    create_batch([name], agent=name, slug=name, scenarios=[{"slug": name, "title": name}])
    Alert.objects.create(kind="coverage", agent=agent, message=name)


def build_stored_finding(reply, kind, found_by="code", *evidence_citations):
    """Return a finding that cites the first 10 characters of the message row `reply`."""
    citation = Citation(source="message", source_id=reply.external_id, start=0, end=10, quote=reply.content[:10])
    citations = [citation, *evidence_citations]
    return Finding(kind=kind, summary="The record says otherwise.", citations=citations, found_by=found_by)


def store_outcome(reply, *findings, **fields):
    """Save a Why with `findings` on the message row `reply`, replacing any earlier one."""
    reply = Message.objects.get(pk=reply.pk)
    model = "some-model" if any(finding.found_by == "model" for finding in findings) else KeylessExplainer.name
    outcome = RationaleOutcome(**{"model": model, "text": "It read the record.", "findings": findings, **fields})
    save_rationales([reply.conversation], [RationaleUpdate(reply, outcome)])


def build_invoice(row_count, wrong_value=None):
    """Return the reply and the result of an invoice. `wrong_value` is "row" or "total"."""
    random = Random(row_count)
    items = [
        {"sku": f"SK{1000 + index}", "quantity": random.randint(2, 9), "price": random.randint(300, 9000) / 100}
        for index in range(row_count)
    ]
    totals = [item["quantity"] * item["price"] for item in items]
    totals[-1] += 7.31 * (wrong_value == "row")
    rows = [
        f"| {item['sku']} | {item['quantity']} | ${item['price']:.2f} | ${total:,.2f} |"
        for item, total in zip(items, totals, strict=True)
    ]
    total_row = f"| **Total** | | | ${sum(totals) + 120.37 * (wrong_value == 'total'):,.2f} |"
    return "\n".join(["| Item | Qty | Price | Amount |", "|---|---|---|---|", *rows, total_row]), {"items": items}
