import random
from importlib import import_module

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from conversations import search
from conversations.encoding.search_text import split_search_words
from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Message
from tests.factories import build_turn

pytestmark = pytest.mark.django_db


OVERRIDES_BY_STRATEGY = {
    "index_lookup": {},
    "per_message_test": {"MAX_INDEX_MATCHES": {"sqlite": 1, "postgresql": 1}},
    "all_matches_test": {"MAX_INDEX_MATCHES": {"sqlite": 1, "postgresql": 1}, "MAX_INDIVIDUAL_TESTS": 1},
    "common_in_sample": {"COMMON_TERM_RATIO": 0},
}


@pytest.mark.parametrize("strategy", OVERRIDES_BY_STRATEGY)
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("QUOKKA", ["one"]),
        ("garage quokka", ["one"]),
        ("quokka wombat", []),
        ('"garage space"', ["one"]),
        ("garage space", ["one", "two"]),
        ("“garage space”", ["one"]),
        ("garage " * 12 + "quokka", ["one"]),
        ("房租 ？", ["two"]),
        ("7504069", ["one"]),
        ("dana@example.com", ["two"]),
        ("técnico", ["two"]),
        ("TECNICO", ["two"]),
        ("quókka", ["one"]),
        ("방값", ["two"]),
        ("किराया", ["one"]),
        ("कर", []),
        ("कुरिया", []),
        ("कम", []),
        ("काम", ["two"]),
        ("नमस्ते", ["two"]),
        ("नमस", []),
        ("done", ["two"]),
        ("étage", ["one"]),
        ("l'étage 900", ["one"]),
        ('quokka"', ["one"]),
        ("房租", ["two"]),
        ("租", ["two"]),
        ("租房", []),
        ("wombat 房租", ["two"]),
        ("4b", ["one", "two"]),
        ("7C室", ["two"]),
        ("ค่าเช่า", ["two"]),
        ("คาเชา", []),
        ("ガス", ["two"]),
        ("カス", []),
        ("two", ["two"]),
        ('quokka" OR wombat* NEAR( -:&|!\\', []),
        ("%", []),
    ],
)
def test_search_finds_words_in_messages(api, monkeypatch, strategy, query, expected):
    for name, value in OVERRIDES_BY_STRATEGY[strategy].items():
        monkeypatch.setattr(search, name, value)
    record_turns(
        [
            build_turn(
                conversation="one", reply="A quokka took the garage space, किराया, certificate_7504069, «l’étage»—₹900."
            ),
            build_turn(
                conversation="two",
                reply="Space in the garage: wombat, dana@example.com, técnico, 방값, 月的房租很高, "
                "在7C室 จ่ายค่าเช่าแล้ว ガス代 नमस्ते काम। ✔\ufe0fDone",
            ),
        ]
    )
    results = api.get("/api/v1/conversations/", {"search": query}).json()["results"]
    assert sorted(row["external_id"] for row in results) == expected


def test_search_excludes_deleted_conversation():
    record_turns([build_turn(reply="quokka")])
    Conversation.objects.all().delete()
    record_turns([build_turn(reply="wombat")])
    assert not search.search_conversations(Conversation.objects.all(), "quokka").exists()


def test_search_keeps_matches_when_new_match_is_inserted_concurrently(monkeypatch):
    monkeypatch.setattr(search, "MAX_INDEX_MATCHES", {"sqlite": 2, "postgresql": 2})
    record_turns([build_turn(conversation=name, reply="quokka") for name in "abc"])
    results = search.search_conversations(Conversation.objects.all(), "quokka")
    record_turns([build_turn(conversation="d", reply="quokka")])
    assert {row.external_id for row in results} >= set("abc")


@pytest.mark.parametrize("query", ["房 " * 250, "a " * 250, "房" * 500], ids=["unspaced_script", "ascii", "phrase"])
def test_search_accepts_query_at_max_length(api, query):
    assert api.get("/api/v1/conversations/", {"search": query}).status_code == 200


def test_search_rejects_query_over_max_length(api):
    response = api.get("/api/v1/conversations/", {"search": "a" * 501})
    assert response.status_code == 400
    assert "500 characters" in response.json()["detail"]


def test_search_finds_long_message_that_expands_under_nfd():
    rng = random.Random(0)
    words = ["".join(chr(rng.randint(0xAC00, 0xD7A3)) for _ in range(4)) for _ in range(40_000)]
    record_turns([build_turn(reply=" ".join(words))])
    assert has_match(words[0])
    assert has_match(words[-1])


def has_match(query):
    return search.search_conversations(Conversation.objects.all(), query).exists()


@pytest.mark.parametrize(
    "filler",
    ["the rent is due 每月的房子 " * 12_000, " ".join(f"word{index:016}" for index in range(60_000))],
    ids=["repeated_words", "over_1_mb_of_distinct_words"],
)
def test_search_finds_words_and_phrases_deep_in_message(filler):
    record_turns([build_turn(reply=f"{filler} Due the QUOKKA, 房月每 {'x' * 3_000} end")])
    assert all(map(has_match, ["quokka", '"due the quokka"', "房月每", "end quokka"]))
    assert not any(map(has_match, ["wombat", "quokk", '"quokka the"', "每房月"]))


def test_search_agrees_with_scan_of_words_in_any_script():
    rng = random.Random(0)
    pieces = [*"aBéЙиΣςß租月ガカ7🤔—’_.½ǿ\u0301\u200d\u00a0", "ss", " ", " ", "काम", "1e5", "<b>", "\n"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 12))) for _ in range(120)]
    record_turns([build_turn(conversation=f"c{index}", reply=f"x {text}") for index, text in enumerate(texts)])
    indexed_texts = [f" {' '.join(split_search_words(text))} " for text in texts]
    match_count = 0
    for text in texts:
        phrase = text[rng.randrange(len(text)) :][:4]
        if words := split_search_words(phrase):
            expected = {f"c{index}" for index, indexed in enumerate(indexed_texts) if f" {' '.join(words)} " in indexed}
            rows = search.search_conversations(Conversation.objects.all(), f'"{phrase} "')
            assert {row.external_id for row in rows} == expected, phrase
            match_count += bool(expected)
    assert match_count > 40


def test_search_migration_indexes_stored_messages_anew():
    record_turns([build_turn(reply=f"{'filler ' * 30_000} Straße🤔quokka")])
    Message.objects.update(spaced_content=None)
    connection.check_constraints()
    [name] = [name for app, name in MigrationLoader(None).graph.nodes if name.endswith("_search_whole_messages")]
    migration = import_module(f"conversations.migrations.{name}")
    migration.rebuild_search_index(None, connection.schema_editor())
    assert has_match('"strasse quokka"')
