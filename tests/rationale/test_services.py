import pytest

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Message, Origin
from conversations.scheduler.passes import Deferral, DeferralKind
from conversations.schemas import Turn
from rationale.models import Grounding
from rationale.schemas import RationaleOutcome, RefusalKind
from rationale.services import explain_conversations
from rationale.writer import RationaleUpdate, save_rationales
from tests.factories import build_turn
from tests.rationale.helpers import explain_pending_replies, get_message, load_why
from tests.support.claude import build_error_response, build_grounded_response
from tests.support.turns import build_turn_json

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("message", "trace", "is_eligible"),
    [
        ({}, {}, True),
        ({"kind": "voice"}, {}, True),
        ({}, {"steps": [{"type": "decision", "name": "plan"}]}, True),
        ({"kind": "voice"}, {"system_prompt": None}, False),
        ({}, {"steps": [{"type": "tool_call", "name": "send"}]}, False),
        ({"trace_id": None}, {}, False),
        ({"kind": "manual", "trace_id": None}, {}, False),
        ({"kind": "template"}, {}, False),
        ({"kind": "audit"}, {}, False),
        ({"kind": "internal"}, {}, False),
    ],
)
def test_explain_conversation_explains_only_eligible_replies(message, trace, is_eligible):
    body = build_turn_json()
    body["messages"][1].update(message)
    body["trace"].update(trace)
    record_turns([Turn.model_validate(body)])
    assert (load_why() is not None) == is_eligible
    explain_pending_replies()
    assert (get_message().rationale_at is not None) == is_eligible
    assert load_why("u1") is None


def test_save_rationales_keeps_existing_rationale_and_modified_at():
    record_turns([build_turn()])
    conversation, stale_reply = Conversation.objects.get(), get_message()
    explain_pending_replies()
    original_why = load_why()
    assert (
        save_rationales([conversation], [RationaleUpdate(stale_reply, RationaleOutcome(model="late", text="Other."))])
        == []
    )
    assert load_why() == original_why
    assert get_message().modified_at == stale_reply.modified_at


def test_save_rationales_does_not_recreate_deleted_message():
    record_turns([build_turn()])
    conversation, stale_reply = Conversation.objects.get(), get_message()
    Conversation.objects.all().delete()
    assert (
        save_rationales([conversation], [RationaleUpdate(stale_reply, RationaleOutcome(model="m", text="Text."))]) == []
    )
    assert not Message.objects.exists()


def record_turns_without_first_trace():
    """Record two turns without the first one's trace, and return a turn that delivers that trace."""
    first, second = build_turn(1), build_turn(2, reply="The deposit is $640.")
    first.trace.steps[1].output["deposit"] = 640
    record_turns([first.model_copy(update={"trace": None}), second])
    return first.model_copy(update={"messages": []})


def test_late_trace_withdraws_refusal():
    late_turn = record_turns_without_first_trace()
    assert explain_pending_replies() == 0
    assert load_why("a1").state == "pending"
    assert load_why("a2").kind == "evidence_missing"
    record_turns([late_turn])
    assert load_why("a2").state == "pending"
    assert Grounding.objects.count() == 0
    explain_pending_replies()
    assert load_why("a1").state == "explained"
    assert load_why("a2").state == "explained"


def test_later_turn_does_not_withdraw_refusal():
    record_turns([build_turn(1, reply="The deposit is $640.")])
    explain_pending_replies()
    record_turns([build_turn(2)])
    assert load_why().unsupported == ["$640"]


def test_save_rationales_discards_refusal_from_stale_evidence():
    late_turn = record_turns_without_first_trace()
    stale_conversation = Conversation.objects.get()
    record_turns([late_turn])
    assert (
        save_rationales(
            [stale_conversation],
            [RationaleUpdate(get_message("a2"), RationaleOutcome(model="m", kind=RefusalKind.EVIDENCE_MISSING))],
        )
        == []
    )


def test_explain_conversation_skips_imported_replies():
    record_turns([build_turn(1)], origin=Origin.IMPORTED)
    record_turns([build_turn(2)])
    explain_pending_replies()
    assert load_why("a1").state == "unavailable"
    assert load_why("a2").state == "explained"


@pytest.mark.parametrize(("origin", "reason"), [(Origin.IMPORTED, "imported"), (Origin.RUN, "test traffic")])
def test_explain_endpoint_explains_imported_and_test_replies(key_client, origin, reason):
    record_turns([build_turn()], origin=origin)
    assert reason in load_why().reason
    url = f"/api/v1/messages/{get_message().pk}/explain/"
    assert key_client("review").post(url).json()["why"]["state"] == "explained"


@pytest.mark.parametrize("origin", [Origin.IMPORTED, Origin.RUN])
def test_explain_endpoint_requires_review_scope_for_agent(key_client, origin):
    record_turns([build_turn()], origin=origin)
    url = f"/api/v1/messages/{get_message().pk}/explain/"
    assert key_client("read").post(url).status_code == 403
    assert key_client("review", agent="other").post(url).status_code == 404


@pytest.mark.parametrize("origin", [Origin.IMPORTED, Origin.RUN])
def test_explain_endpoint_rejects_user_message(key_client, origin):
    record_turns([build_turn()], origin=origin)
    assert key_client("review").post(f"/api/v1/messages/{get_message('u1').pk}/explain/").status_code == 409


@pytest.mark.django_db(transaction=True)
def test_explain_conversation_isolates_failed_reply_and_honours_retry_after(claude):
    record_turns([build_turn(1), build_turn(2, reply="Quokka! The first opening is Tuesday at 10:30 AM.")])
    claude.respond = lambda body: (
        build_error_response(429, {"retry-after": "90"}) if "Quokka" in str(body) else build_grounded_response(body)
    )
    for _ in range(2):
        assert explain_pending_replies() > 60
    assert load_why("a1").state == "explained"
    assert load_why("a2").state == "pending"
    assert len(claude.requests) == 2


def test_explain_conversation_reports_spending_cap_without_keyless_fallback(claude, settings):
    settings.COMPASS_DAILY_SPEND_CAP = 0
    record_turns([build_turn()])
    explain_pending_replies()
    assert load_why().state == "pending"
    assert "spending cap" in load_why().reason
    assert claude.requests == []


def test_explain_conversations_batches_queries_and_returns_delay_per_conversation(django_assert_max_num_queries):
    turns = [build_turn_json(conversation=f"c{number}") for number in range(10)]
    record_turns([Turn(**body) for body in (*turns[:-1], {**turns[-1], "trace": None})])
    conversation_ids = list(Conversation.objects.order_by("external_id").values_list("pk", flat=True))
    with django_assert_max_num_queries(9 + 15):  # One conditional update for each reply.
        assert explain_conversations(conversation_ids) == {conversation_ids[-1]: Deferral(DeferralKind.INCOMPLETE)}
    assert Grounding.objects.filter(kind="").count() == 9
