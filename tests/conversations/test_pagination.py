"""Test that every list returns each row once, at a cost that depends on the page size and not the table size."""

import html
import random
import re
from base64 import urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.contrib import admin
from django.db import connection

from conversations.auth.audit import AuditAction, record_audit_event
from conversations.db.transactions import open_write_transaction
from conversations.ingestion.service import record_turns
from conversations.models import Agent, AuditEvent, Conversation, Message, Trace
from evaluation.models import Criterion, Snapshot, Verdict
from rationale.models import Grounding, Mention
from rationale.payloads import pack_detail
from rationale.schemas import RationaleOutcome
from rationale.services import explain_on_request
from tests.factories import build_turn, create_reviewed_conversation
from tests.support.query_cost import count_sqlite_instructions

pytestmark = pytest.mark.django_db

BASE_TIME = datetime(2020, 1, 1, tzinfo=UTC)
# Each filter value matches either all of the rows of `create_filler_rows` or none of them.
QUERIES_BY_ENDPOINT = {
    "conversations": "agent=leasing agent=busy origin=imported is_test=true end_user=user-quokka external_id=c-quokka "
    "signal=failure family=unsupported-values unreviewed=true tool=find_quokka tool=usual section=none search=quokka "
    "item=1 run=1 case=none dimension=none attempts=failed failed_at=a/b flaky=true k=2 until=2019-01-01",
    "messages": "agent=leasing conversation=1 state=pending state=refused state=explained state=unavailable "
    "kind=unsupported driver=prompt driver=data tool=find_quokka section=none model=other visited=true visited=false "
    "is_test=true is_test=false until=2019-01-01 since=2999-01-01 since=2019-01-01&until=2019-01-01&model=usual",
    "traces": "agent=leasing trace_id=none conversation=1",
    "verdicts": "agent=leasing criterion=unsupported-values layer=L1 layer=L4 evaluator=human result=fail "
    "current=false run_id=1 conversation_id=1&criterion=empty-reply",
    "snapshots": "agent=leasing signal=failure family=none",
    "queue": "agent=leasing origin=imported run=1",
}


def create_filler_rows(conversation_count, *, active_at=None):
    """Create live, passing conversations of the agent `busy`, each with one explained and one pending reply.

    With `active_at`, create only the conversation rows, all with that timestamp.
    """
    agent = Agent.objects.get_or_create(slug="busy")[0]
    first_index, criterion = Conversation.objects.count(), Criterion.objects.get(slug="empty-reply")
    conversations = Conversation.objects.bulk_create(
        Conversation(agent=agent, external_id=index, origin="live", started_at=BASE_TIME, last_active_at=timestamp)
        for index in range(first_index, first_index + conversation_count)
        for timestamp in [active_at or BASE_TIME + timedelta(minutes=index)]
    )
    if active_at:
        return
    message_fields = {
        "agent": agent,
        "role": "assistant",
        "kind": "reply",
        "created_at": BASE_TIME,
        "modified_at": BASE_TIME,
    }
    rationale_fields = {"rationale": "Because.", "rationale_model": "usual", "rationale_at": BASE_TIME}
    Message.objects.bulk_create(
        Message(conversation=conversation, external_id=1, trace_id=conversation.pk, **message_fields)
        for conversation in conversations
    )
    replies = Message.objects.bulk_create(
        Message(
            conversation=conversation, external_id=2, trace_id=conversation.pk, **message_fields, **rationale_fields
        )
        for conversation in conversations
    )
    detail = pack_detail(RationaleOutcome(text="Because.", driver="data", model="usual"))
    Grounding.objects.bulk_create(Grounding(message=reply, driver="data", packed_detail=detail) for reply in replies)
    Mention.objects.bulk_create(
        Mention(grounding_id=reply.pk, agent=agent, conversation=reply.conversation, kind="tool", name="usual")
        for reply in replies
    )
    Trace.objects.bulk_create(
        Trace(agent=agent, conversation=conversation, trace_id=conversation.pk, started_at=BASE_TIME, has_decision=True)
        for conversation in conversations
    )
    verdict_fields = {"criterion": criterion, "layer": "L2", "evaluator": "deterministic", "result": "pass"}
    Verdict.objects.bulk_create(
        Verdict(agent=agent, conversation=conversation, **verdict_fields) for conversation in conversations
    )
    Snapshot.objects.bulk_create(
        Snapshot(agent=agent, conversation=conversation, signal="pass_signal", judged_at=BASE_TIME)
        for conversation in conversations
    )


def fetch_all_ids(api, path):
    ids = []
    while path and len(ids) < 5_000:
        page = api.get(path).json()
        ids, path = ids + [row["id"] for row in page["results"]], page["next"]
    return ids


@pytest.mark.sqlite_only
def test_filtered_list_cost_is_independent_of_table_size(admin_client):
    paths = [
        f"/api/v1/{name}/?{query}&limit=5" for name, queries in QUERIES_BY_ENDPOINT.items() for query in queries.split()
    ]
    paths += [f"/admin/replies/?{query}&limit=5" for query in QUERIES_BY_ENDPOINT["messages"].split()]
    paths += [f"{path}&agent=busy" for path in paths if "agent=" not in path]
    paths += ["/admin/replies/?limit=5", "/admin/conversations/?limit=5", "/admin/queue/"]

    def measure_paths():
        return {
            path: count_sqlite_instructions(lambda path=path: status_codes.add(admin_client.get(path).status_code))
            for path in paths
        }

    status_codes = set()
    create_reviewed_conversation("quokka")
    create_filler_rows(10)
    baseline_counts = measure_paths()
    create_filler_rows(300)
    increased_counts = {
        path: (baseline_counts[path], instruction_count)
        for path, instruction_count in measure_paths().items()
        if instruction_count > baseline_counts[path] + 300
    }
    assert not increased_counts, increased_counts
    assert status_codes == {200}


@pytest.mark.sqlite_only
def test_late_trace_recording_cost_is_independent_of_table_size():
    def measure_late_traces(conversation):
        turns = [build_turn(number, conversation, "busy") for number in range(40)]
        record_turns([turn.model_copy(update={"trace": None}) for turn in turns])
        return count_sqlite_instructions(
            lambda: record_turns([turn.model_copy(update={"messages": []}) for turn in turns])
        )

    measure_late_traces("first")
    baseline_count = measure_late_traces("second")
    create_filler_rows(500)
    assert measure_late_traces("third") < baseline_count + 500


def test_pagination_handles_over_1000_equal_timestamps(api):
    create_filler_rows(1_600, active_at=BASE_TIME)
    ids = fetch_all_ids(api, "/api/v1/conversations/?limit=500")
    assert len(ids) == len(set(ids)) == 1_600


@pytest.mark.parametrize(
    ("query", "conversation_count", "reply_count"),
    [
        ("tool=open_slots", 3, 6),
        ("tool=open_slots&is_test=true", 1, 2),
        ("tool=open_slots&section=none", 0, 0),
        ("is_test=true", 1, 2),
        ("since=2020-01-01&until=2999-01-01", 3, 6),
        ("agent=nobody", 0, 0),
    ],
)
def test_pagination_returns_each_filtered_row_once(api, query, conversation_count, reply_count):
    record_turns([build_turn(number, name, is_test=name == "b") for number in (1, 2) for name in "abc"])
    for reply in Message.objects.filter(role="assistant"):
        explain_on_request(reply)
    for path, expected_count in [("conversations/?", conversation_count), ("messages/?role=assistant&", reply_count)]:
        ids = fetch_all_ids(api, f"/api/v1/{path}{query}&limit=1")
        assert len(ids) == len(set(ids)) == expected_count


def test_review_queue_is_empty_for_invalid_filter(admin_client):
    conversation = create_reviewed_conversation("quokka")
    conversation.reviews.all().delete()
    assert admin_client.get("/admin/queue/").context["queue"].conversation_count == 1
    assert admin_client.get("/admin/queue/?origin=elsewhere").context["queue"].conversation_count == 0


def test_case_file_neighbours_respect_tool_filter(admin_client):
    record_turns([build_turn(number, name) for name in "abc" for number in (1, 2)])
    for reply in Message.objects.filter(role="assistant"):
        explain_on_request(reply)
    middle = Conversation.objects.get(external_id="b")
    context = admin_client.get(f"{middle.get_absolute_url()}?tool=open_slots").context
    assert [[row.external_id for row in context[side]] for side in ("rows_before", "rows_after")] == [["c"], ["a"]]


def test_message_pagination_skips_no_row_when_conversation_gets_new_turn(api):
    for name in ("first", "second", "third"):
        record_turns([build_turn(1, name, is_test=True)])
    expected_ids = {str(pk) for pk in Message.objects.values_list("pk", flat=True)}
    page = api.get("/api/v1/messages/?is_test=true&limit=2").json()
    record_turns([build_turn(2, "first", is_test=True)])
    assert expected_ids <= {row["id"] for row in page["results"]} | set(fetch_all_ids(api, page["next"]))


def record_turn_at(conversation, number, timestamp, *, has_messages=True):
    turn = build_turn(number, conversation)
    for message in turn.messages:
        message.created_at = timestamp
    turn.trace.steps[0].started_at = timestamp
    record_turns([turn if has_messages else turn.model_copy(update={"messages": []})])


def read_page(client, url):
    """Return the row IDs and the next URL of an API list or a page."""
    response = client.get(url)
    if "/api/" in url:
        return [int(row["id"]) for row in response.json()["results"]], response.json()["next"]
    return [row.pk for row in response.context["rows"]], response.context["next_url"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("/api/v1/conversations/?", Conversation),
        ("/api/v1/conversations/?agent=leasing&search=tuesday&", Conversation),
        ("/admin/conversations/?", Conversation),
        ("/api/v1/messages/?", Message),
        ("/api/v1/messages/?since=2019-01-01&", Message),
        ("/api/v1/traces/?", Trace),
    ],
)
def test_pagination_returns_each_row_once_under_random_writes(admin_client, path, model, seed):
    rng = random.Random(seed)
    for index in range(16):
        record_turn_at(f"c{index}", 0, BASE_TIME + timedelta(minutes=rng.randrange(3)))
    expected_ids, listed_ids = set(model.objects.values_list("pk", flat=True)), []
    url, turn_numbers = f"{path}limit={3 + seed}", iter(range(1, 1_000))
    while url:
        page_ids, url = read_page(admin_client, url)
        listed_ids += page_ids
        for _ in range(rng.randrange(3, 7) if model is Conversation else rng.randrange(3)):
            # The turn resumes or starts a conversation, at a time before, among or after the stored ones.
            timestamp = BASE_TIME + timedelta(minutes=rng.randrange(-1, 6))
            record_turn_at(f"c{rng.randrange(20)}", next(turn_numbers), timestamp, has_messages=rng.random() < 0.7)
        if model is Conversation and rng.random() < 0.3:
            Conversation.objects.filter(pk=page_ids[-1]).delete()
    assert len(listed_ids) == len(set(listed_ids))
    assert expected_ids <= set(listed_ids)


def test_previous_link_returns_same_rows_after_conversation_resumes(admin_client):
    for index in range(6):
        record_turn_at(f"c{index}", 0, BASE_TIME)
    first_ids, second_url = read_page(admin_client, "/admin/conversations/?limit=2")
    record_turn_at("c0", 1, BASE_TIME + timedelta(days=1))
    previous_url = admin_client.get(second_url).context["previous_url"]
    assert read_page(admin_client, previous_url)[0] == first_ids


@pytest.mark.sqlite_only
def test_next_page_cost_after_write_is_independent_of_table_size(api):
    def measure_next_page(number):
        next_url = api.get("/api/v1/conversations/?limit=2").json()["next"]
        record_turn_at("resumed", number, BASE_TIME)
        return count_sqlite_instructions(lambda: api.get(next_url))

    create_filler_rows(10)
    baseline_count = measure_next_page(1)
    create_filler_rows(300)
    assert measure_next_page(2) < baseline_count + 300


@pytest.mark.parametrize(
    "cursor", ["", "[]", '[["x",1],false,null]', "[[1],false,null]", "[[1,2],false,null]", "[[1,2],false,[[-1,[]]]]"]
)
def test_pagination_rejects_invalid_cursor(api, cursor):
    encoded_cursor = urlsafe_b64encode(f"{cursor} ".encode()).decode()
    assert api.get("/api/v1/conversations/", {"cursor": encoded_cursor}).status_code == 404


def test_case_file_returns_each_message_once_when_earlier_message_arrives(api, monkeypatch):
    monkeypatch.setattr("evaluation.api.conversations.MESSAGES_PER_PAGE", 3)
    for number in range(4):
        record_turn_at("c", number, BASE_TIME)
    expected_ids, listed_ids = list(Message.objects.order_by("pk").values_list("pk", flat=True)), []
    url = f"/api/v1/conversations/{Conversation.objects.get().pk}/"
    while url:
        case_file = api.get(url).json()
        listed_ids, url = listed_ids + [int(row["id"]) for row in case_file["messages"]], case_file["messages_next"]
        record_turn_at("c", 100 + len(listed_ids), BASE_TIME - timedelta(days=1))
    assert listed_ids == expected_ids


def run_on_other_connection(action):
    def run_and_close():
        try:
            return action()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as executor:
        return executor.submit(run_and_close).result()


@pytest.mark.django_db(transaction=True)
def test_csv_export_returns_each_row_once_when_conversations_resume(admin_client, monkeypatch):
    monkeypatch.setattr("conversations.views.lists.ROWS_PER_QUERY", 2)
    for index in range(8):
        record_turn_at(f"c{index}", 0, BASE_TIME)
    chunks = iter(admin_client.get("/admin/conversations/?format=csv").streaming_content)
    _byte_order_mark, _header, first_line = next(chunks), next(chunks), next(chunks)
    run_on_other_connection(lambda: record_turn_at("c0", 1, BASE_TIME + timedelta(days=1)))
    assert [line.split(b",")[2].decode() for line in [first_line, *chunks]] == [f"c{7 - index}" for index in range(8)]


@pytest.mark.django_db(transaction=True)
def test_pagination_keeps_conversation_whose_turn_commits_after_first_page(api):
    if connection.vendor != "postgresql":
        pytest.skip("only PostgreSQL commits IDs out of order")
    for index in range(4):
        record_turn_at(f"c{index}", 0, BASE_TIME)

    def record_turn_and_read_page():
        record_turn_at("c3", 1, BASE_TIME)
        return read_page(api, "/api/v1/conversations/?limit=2")

    with open_write_transaction():
        record_turn_at("c0", 1, BASE_TIME + timedelta(days=1))
        first_ids, next_url = run_on_other_connection(record_turn_and_read_page)
    assert sorted(first_ids + read_page(api, next_url)[0]) == sorted(Conversation.objects.values_list("pk", flat=True))


def test_admin_list_returns_each_row_once_when_row_is_created(admin_client, monkeypatch):
    monkeypatch.setattr(admin.site.get_model_admin(AuditEvent), "list_per_page", 2)
    for _ in range(4):
        record_audit_event(AuditAction.EXPORTED, actor="ana", subject="a list")
    expected_ids, path = set(AuditEvent.objects.values_list("pk", flat=True)), "/admin/conversations/auditevent/"
    first_page = admin_client.get(path)
    record_audit_event(AuditAction.EXPORTED, actor="ana", subject="a list")
    second_page = admin_client.get(path + html.unescape(re.search(r'href="(\?p=2[^"]*)"', first_page.text)[1]))
    listed_ids = [row.pk for page in (first_page, second_page) for row in page.context["cl"].result_list]
    assert sorted(listed_ids) == sorted(expected_ids)
