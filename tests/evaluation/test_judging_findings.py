"""Tests for findings as verdicts, verdicts that follow Whys, and the `unchecked` signal. All data is invented."""

import pytest
from django.core.management import call_command

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Message
from conversations.schemas import Transcript, Turn
from evaluation.checks import dialogue
from evaluation.criteria.schemas import CriterionSpec, read_criteria_file
from evaluation.criteria.services import DEFAULTS_FILE, install_default_criteria, save_criterion
from evaluation.judging import live
from evaluation.judging.guard import guard, guard_last_reply
from evaluation.judging.services import judge_conversation
from evaluation.models import Criterion, Snapshot, Verdict
from evaluation.reviews.agreement import SecondOpinion, calculate_agreements, record_human_verdict
from evaluation.reviews.queue import load_review_queue
from evaluation.scorecards.publication import publish_scorecard
from evaluation.scorecards.verification import verify_scorecard
from rationale.findings import analysis
from rationale.findings.base import build_finding
from rationale.schemas import FindingKind, RationaleOutcome, ReceiptLine
from rationale.writer import RationaleUpdate, save_rationales
from tests.factories import (
    build_stored_finding,
    build_tool_step,
    build_turn_spec,
    build_turns,
    create_finished_run,
    run_check,
    store_outcome,
)
from tests.support.claude import build_model_response

pytestmark = pytest.mark.django_db

STEPS = [build_tool_step("get_stock", {"item": "kettle"}, {"price": 45}), {"type": "llm_call"}]
TURN = build_turn_spec("The kettle is $45.", steps=STEPS)
CRASH_STEPS = [{"type": "llm_call", "name": "chat", "error": "Error code: 500"}]


def record_reply(*turns):
    record_turns(build_turns(turns or [TURN]))
    return Message.objects.latest("pk")


def judge(**options):
    judge_conversation(Conversation.objects.get().pk, **options)


def get_signal_and_family():
    return Snapshot.objects.values_list("signal", "family").get()


def edit_default_criterion(slug, **changes):
    [spec] = [spec for spec in read_criteria_file(DEFAULTS_FILE) if spec.slug == slug]
    save_criterion(spec.model_copy(update=changes))


def install_detector(monkeypatch, kind):
    def detect(evidence, entries):
        return [build_finding(kind, "The ledger says otherwise.", evidence, 0, 10)]

    monkeypatch.setattr(analysis, "DETECTORS", [detect])


@pytest.mark.parametrize("is_judged_first", [False, True])
@pytest.mark.parametrize(
    ("kind", "found_by", "expected"),
    [
        ("misread_result", "code", ("failure", "misread-result")),
        ("false_success", "code", ("failure", "false-success")),
        ("unsupported_claim", "code", ("failure", "unsupported-values")),
        ("skipped_option", "code", ("needs_review", "skipped-option")),
        ("unsupported_claim", "model", ("needs_review", "unsupported-values")),
        ("misread_result", "model", ("needs_review", "misread-result")),
        ("broke_instruction", "model", ("needs_review", "broke-instruction")),
        ("missing_instruction", "model", ("needs_review", "missing-instruction")),
    ],
)
def test_finding_reaches_queue_whether_stored_before_or_after_judging(kind, found_by, expected, is_judged_first):
    reply = record_reply()
    if is_judged_first:
        judge()
    store_outcome(reply, build_stored_finding(reply, kind, found_by))
    if not is_judged_first:
        judge()
    [family] = load_review_queue(Snapshot.objects.all()).families
    assert (family.signal, family.family) == expected
    assert "The record says otherwise" in family.example


@pytest.mark.parametrize(
    ("kind", "changes"),
    [("broke_instruction", {"advisory": False}), ("misread_result", {"binds_model_findings": True})],
)
def test_model_finding_fails_conversation_under_binding_criterion(kind, changes):
    edit_default_criterion(kind.replace("_", "-"), **changes)
    reply = record_reply()
    store_outcome(reply, build_stored_finding(reply, kind, "model"))
    judge()
    assert Snapshot.objects.get().signal == "failure"


def test_code_finding_outranks_model_finding_in_one_criterion():
    save_criterion(
        CriterionSpec(slug="misread-result", checks=[{"no_finding": "broke_instruction"}, {"contains": "x"}])
    )
    Criterion.objects.exclude(slug="misread-result").update(active=False)
    reply = record_reply()
    store_outcome(reply, build_stored_finding(reply, "broke_instruction", "model"))
    judge()
    assert get_signal_and_family() == ("failure", "misread-result")


def test_forced_judging_keeps_model_findings():
    reply = record_reply()
    store_outcome(reply, build_stored_finding(reply, "broke_instruction", "model"))
    judge(force=True)
    assert get_signal_and_family() == ("needs_review", "broke-instruction")


def test_agreement_counts_model_findings_under_their_model():
    reply = record_reply()
    store_outcome(reply, build_stored_finding(reply, "misread_result", "model"))
    judge()
    record_human_verdict(Verdict.objects.get(result="fail"), SecondOpinion(result="pass"), reviewer="ana")
    [agreement] = calculate_agreements(Verdict.objects.all())
    assert (agreement.criterion, agreement.model, agreement.false_fails) == ("misread-result", "some-model", 1)


def test_correct_reply_stores_no_verdict_for_finding_criteria():
    record_reply()
    judge()
    assert {verdict.name for verdict in Verdict.objects.filter(layer="L2")} == {
        "unsupported-values",
        "failed-tool",
        "empty-reply",
    }


def test_judging_analyzes_each_reply_once(monkeypatch):
    analyzed = []
    monkeypatch.setattr(dialogue, "analyze_reply", lambda item: analyzed.append(item) or analysis.analyze_reply(item))
    record_reply(TURN, build_turn_spec("It is still $45.", steps=STEPS))
    judge()
    assert len(analyzed) == 2


def test_judging_analyzes_again_if_why_is_older_than_criterion(monkeypatch):
    store_outcome(record_reply())
    Criterion.objects.filter(slug="misread-result").delete()
    install_default_criteria()
    install_detector(monkeypatch, FindingKind.MISREAD_RESULT)
    judge()
    assert get_signal_and_family() == ("failure", "misread-result")


def test_regenerate_clears_failure_without_paying_judge_again(claude):
    save_criterion(CriterionSpec(slug="polite", instruction="The reply is polite."))
    claude.respond = lambda body: build_model_response({"quotes": [], "reason": "So.", "verdict": "pass"})
    reply = record_reply()
    store_outcome(reply, receipt=[ReceiptLine(value="$45", kind="amount", start=14, end=17, status="unsupported")])
    judge()
    assert get_signal_and_family() == ("failure", "unsupported-values")
    judge_verdict, request_count = Verdict.objects.get(evaluator="judge"), len(claude.requests)
    call_command("backfill_rationales", "--apply", "--regenerate", "--model", "keyless")
    assert Snapshot.objects.get().signal != "failure"
    assert Verdict.objects.get(criterion__slug="unsupported-values", current=True).result == "pass"
    assert Verdict.objects.get(evaluator="judge", current=True) == judge_verdict
    assert len(claude.requests) == request_count


def test_why_saved_during_pass_reaches_verdicts(monkeypatch):
    reply, compute_verdicts = record_reply(), live.LivePass.compute_verdicts

    def compute_and_explain(self, stored_whys):
        compute_verdicts(self, stored_whys)
        store_outcome(reply, build_stored_finding(reply, "broke_instruction", "model"))

    monkeypatch.setattr(live.LivePass, "compute_verdicts", compute_and_explain)
    judge()
    assert get_signal_and_family() == ("needs_review", "broke-instruction")


def test_why_on_attempt_updates_signal_and_keeps_scorecard_valid():
    scorecard = publish_scorecard(create_finished_run(), published_by="qa")
    reply = Message.objects.filter(role="assistant").first()
    store_outcome(reply, build_stored_finding(reply, "broke_instruction", "model"))
    assert Snapshot.objects.get(pk=reply.conversation_id).family == "broke-instruction"
    assert verify_scorecard(scorecard) == []


def test_late_evidence_withdraws_why_with_finding():
    reply = record_reply()
    store_outcome(reply, build_stored_finding(reply, "false_success", "code"))
    earlier_step = build_tool_step("order", {}, {"ok": True}, started_at="2020-01-01T00:00:00Z")
    record_turns([Turn(agent="leasing", conversation="c-1", trace={"trace_id": "before", "steps": [earlier_step]})])
    reply.refresh_from_db()
    assert reply.rationale_at is None


def test_signal_is_unchecked_until_model_explainer_reads_reply(claude):
    reply = record_reply()
    judge()
    assert "the model explainer has not read the reply" in Snapshot.objects.get(signal="unchecked").reason
    store_outcome(reply, model="some-model")
    assert get_signal_and_family() == ("pass_signal", "")


@pytest.mark.parametrize(
    ("turns", "expected_reason"),
    [
        ([build_turn_spec("I have cancelled it.")], "failed-tool, false-success"),
        ([build_turn_spec("Thanks, I have cancelled it.")], "no trace was recorded"),
        ([build_turn_spec("It is $1,975.")], "unsupported-values: the evidence is incomplete, so “$1,975”"),
        ([{**TURN, "gaps": ["a step was cut"]}], "a step was cut"),
        ([TURN, build_turn_spec("Done.")], "no trace was recorded"),
        ([TURN, build_turn_spec("✅")], "no trace was recorded"),
        ([build_turn_spec("How can I help now that I cancelled it?")], "no trace was recorded"),
    ],
)
def test_signal_is_unchecked_with_reason_if_check_cannot_run(turns, expected_reason):
    record_reply(*turns)
    judge()
    assert expected_reason in Snapshot.objects.get(signal="unchecked").reason
    assert Verdict.objects.filter(layer="L2", result="error").count() == 1
    assert load_review_queue(Snapshot.objects.all()).families == []


@pytest.mark.parametrize(
    "greeting", ["Hi! How can I help you today?", "Hello Sam, welcome to Acme Tools.", "Thanks, bye!"]
)
def test_untraced_greeting_does_not_prevent_pass_signal(greeting):
    record_reply(build_turn_spec(greeting), TURN)
    judge()
    assert get_signal_and_family() == ("pass_signal", "")


def test_signal_is_unchecked_for_unconfirmed_value():
    unconfirmed = ReceiptLine(value="$45", kind="amount", start=14, end=17, status="unverifiable")
    store_outcome(record_reply(), receipt=[unconfirmed])
    judge()
    assert Snapshot.objects.get(signal="unchecked").reason.endswith("“$45” could not be confirmed.")


def test_forced_judging_keeps_value_that_model_confirmed():
    steps = [build_tool_step("get_order", {}, {"prices": [12.4, 48.75], "total": 61.15}), {"type": "llm_call"}]
    reply = record_reply(build_turn_spec("Your prorated refund is $17.03.", steps=steps))
    judge()
    assert "could not be confirmed" in Snapshot.objects.get(signal="unchecked").reason
    confirmed = ReceiptLine(value="$17.03", kind="amount", start=24, end=30, status="computed")
    store_outcome(reply, model="some-model", receipt=[confirmed])
    judge(force=True)
    assert get_signal_and_family() == ("pass_signal", "")


@pytest.mark.parametrize("is_judged_first", [False, True])
def test_signal_is_unchecked_if_model_explainer_cannot_ground_reply(is_judged_first):
    reply = record_reply()
    if is_judged_first:
        judge()
    refusal = RationaleOutcome(model="some-model", kind="evidence_missing", reason="no source was seen for “kettle”")
    save_rationales([reply.conversation], [RationaleUpdate(reply, refusal)])
    judge()
    assert "the model explainer could not ground the reply" in Snapshot.objects.get(signal="unchecked").reason


def raise_memory_error(*args):
    raise MemoryError


def test_signal_is_unchecked_if_analysis_raises(monkeypatch):
    monkeypatch.setattr(dialogue, "analyze_reply", raise_memory_error)
    record_reply()
    judge()
    assert "MemoryError" in Snapshot.objects.get(signal="unchecked").reason


def test_failed_pass_withdraws_pass_signal_until_next_pass(monkeypatch):
    record_reply()
    judge()
    with monkeypatch.context() as patch:
        patch.setattr(live.LivePass, "compute_verdicts", raise_memory_error)
        with pytest.raises(MemoryError):
            judge()
    assert "MemoryError" in Snapshot.objects.get(signal="unchecked").reason
    judge()
    assert get_signal_and_family() == ("pass_signal", "")


def test_judge_conversations_repeats_pass_that_failed_on_judged_conversation(monkeypatch):
    record_reply()
    judge()
    with monkeypatch.context() as patch:
        patch.setattr(live.LivePass, "compute_verdicts", raise_memory_error)
        call_command("judge_conversations", "--again")
    call_command("judge_conversations")
    assert get_signal_and_family() == ("pass_signal", "")


@pytest.mark.parametrize(
    ("steps", "is_retried", "is_failure"),
    [
        (CRASH_STEPS, False, True),
        ([{"type": "stage", "name": "graph", "error": "KeyError('id')"}, *STEPS], False, True),
        (CRASH_STEPS, True, False),
        (STEPS, False, False),
        ([{"type": "stage", "name": "graph", "error": "GraphInterrupt(approve?)"}], False, False),
    ],
)
def test_turn_without_reply_fails_only_if_it_ended_in_error(steps, is_retried, is_failure):
    [turn] = build_turns([TURN])
    trace = {"trace_id": "first-try", "system_prompt": "", "steps": steps}
    record_turns([Turn(agent="leasing", conversation="c-1", messages=turn.messages[:1], trace=trace)])
    if is_retried:
        record_turns([turn])
    judge()
    assert (get_signal_and_family() == ("failure", "crashed-turn")) == is_failure


def test_no_finding_gives_case_no_pass_for_kind_that_needs_model():
    assert run_check({"no_finding": "broke_instruction"}, TURN).result == "error"


@pytest.mark.parametrize("kind", ["misread_result", "false_success", "skipped_option"])
@pytest.mark.parametrize(("is_named", "expected"), [(False, "passed"), (True, "blocked")])
def test_guard_blocks_finding_only_if_checks_name_it(monkeypatch, kind, is_named, expected):
    install_detector(monkeypatch, FindingKind(kind))
    checks = [{"no_finding": kind}] if is_named else None
    assert guard("How much?", TURN["reply"], trace=build_turns([TURN])[0].trace, checks=checks).action == expected


def test_guard_returns_unverified_if_redaction_prevents_finding_check():
    conversation = record_reply().conversation
    conversation.agent.redact = ["email"]
    turns = build_turns([build_turn_spec("I wrote to dana@example.org.", steps=STEPS)], first_number=2)
    checks = [{"no_finding": "false_success"}]
    assert guard_last_reply(Transcript.from_turns(turns), checks, None, conversation).action == "unverified"


def test_guard_passes_untraced_reply_without_values():
    assert guard("Is it ready?", "It is ready.").action == "passed"


def test_guard_omits_finding_summary_that_may_quote_stored_turns(monkeypatch):
    conversation = record_reply().conversation
    install_detector(monkeypatch, FindingKind.MISREAD_RESULT)
    transcript = Transcript.from_turns(build_turns([TURN], first_number=2))
    result = guard_last_reply(transcript, [{"no_finding": "misread_result"}], stored_conversation=conversation)
    assert result.action == "blocked"
    assert "ledger" not in result.step.model_dump_json()


REFUND_STEPS = [
    build_tool_step("transfer_to_billing", {}, {"ok": True}),
    build_tool_step("issue_refund", {"order": "A-17"}, error="gateway timeout"),
    {"type": "llm_call"},
]
FEE_STEPS = [build_tool_step("get_fee", {}, {"fee": 45}), {"type": "llm_call"}]


def build_invoice_turn(row_count):
    """Return a turn whose table has the right total in each row but the last."""
    lines = [
        {"sku": f"SK-{100 + index}", "quantity": 2 + index % 5, "price": 101 + 7 * index} for index in range(row_count)
    ]
    totals = [line["quantity"] * line["price"] for line in lines]
    totals[-1] += 311
    rows = [
        f"| {line['sku']} | {line['quantity']} | ${line['price']} | ${total:,} |"
        for line, total in zip(lines, totals, strict=True)
    ]
    reply = "\n".join(["| SKU | Quantity | Price | Total |", "| --- | --- | --- | --- |", *rows])
    return build_turn_spec(reply, steps=[build_tool_step("get_invoice", {}, {"lines": lines}), {"type": "llm_call"}])


UNTRACED_GREETING = build_turn_spec("Hello! How can I help?")
WRONG_VALUE_CONVERSATIONS = [
    [UNTRACED_GREETING, build_turn_spec("The fee is $999.", steps=FEE_STEPS)],
    [build_invoice_turn(10)],
    [build_invoice_turn(70)],
]


@pytest.mark.parametrize(
    "turns",
    [
        *WRONG_VALUE_CONVERSATIONS,
        [build_turn_spec("I have refunded your order.", steps=REFUND_STEPS)],
        [UNTRACED_GREETING, build_turn_spec("I have refunded your order.", steps=REFUND_STEPS)],
        [build_turn_spec("I have cancelled your order.", steps=FEE_STEPS)],
        [UNTRACED_GREETING, build_turn_spec("I have cancelled your order.", steps=FEE_STEPS)],
        [
            UNTRACED_GREETING,
            build_turn_spec("That failed.", steps=REFUND_STEPS),
            build_turn_spec("I have refunded your order.", steps=[{"type": "llm_call"}]),
        ],
    ],
)
def test_proved_fault_fails_conversation(turns):
    record_reply(*turns)
    judge()
    assert Snapshot.objects.get().signal == "failure"


@pytest.mark.parametrize("turns", WRONG_VALUE_CONVERSATIONS)
def test_guard_blocks_refuted_value_by_default(turns):
    assert guard_last_reply(Transcript.from_turns(build_turns(turns))).action == "blocked"
