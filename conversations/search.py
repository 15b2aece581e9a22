"""Full-text search of conversations by message content: FTS5 on SQLite, a GIN index on PostgreSQL.

Migrations create both indexes, and `encoding.search_text` defines their words.
"""

import re
from typing import Any

from django.db import connection
from django.db.models import BooleanField, Case, Q, QuerySet, When
from django.db.models.expressions import RawSQL

from conversations.encoding.search_text import SEPARATOR_PATTERN, split_search_words
from conversations.encoding.text import sanitize_text
from conversations.models import Conversation

MAX_QUERY_LENGTH = 500
# Up to this many matches are read from the index. For a more common term, conversations are tested instead, newest
# first.
MAX_INDEX_MATCHES = {"sqlite": 2_000, "postgresql": 5_000}
# PostgreSQL is slow to find that many, so a term counts as common if it matches this ratio of a sample of the newest
# messages.
SAMPLE_SIZE, COMMON_TERM_RATIO = 1_000, 0.02
# SQLite is slow to test a single message. Beyond this many conversations, listing all matches once is faster.
MAX_INDIVIDUAL_TESTS = 200

# PostgreSQL's `words` column holds only this marker for a message whose distinct words exceed a tsvector's 1 MB.
_OVERFLOW_MARKER = "_overflow"
_TERM = re.compile(r'["“]([^"“”]+)["”]|(\S+)')

# The words of one search term, which must be adjacent in a message.
Phrase = tuple[str, ...]


def search_conversations(conversations: QuerySet[Conversation], query: str) -> QuerySet[Conversation]:
    """Filter to conversations whose `external_id` is `query`, or that have a message with every word and phrase."""
    query = sanitize_text(query).strip()
    terms = [phrase or word for phrase, word in _TERM.findall(query)]
    phrases = list(dict.fromkeys(tuple(words) for words in map(split_search_words, terms) if words))
    if not phrases:
        return conversations.filter(external_id=query)
    text_filter = (
        _build_sqlite_filter(phrases, conversations)
        if connection.vendor == "sqlite"
        else _build_postgresql_filter(phrases)
    )
    exact_match_ids = list(Conversation.objects.filter(external_id=query).values_list("pk", flat=True))
    return conversations.filter(text_filter | Q(pk__in=exact_match_ids) if exact_match_ids else text_filter)


def _build_sqlite_filter(phrases: list[Phrase], conversations: QuerySet[Conversation]) -> Q:
    fts_query = " ".join('"{}"'.format(" ".join(phrase)) for phrase in phrases)
    max_matches = MAX_INDEX_MATCHES["sqlite"]
    matches_sql = "SELECT rowid FROM message_words WHERE message_words MATCH %s"
    newest_sql = f"{matches_sql} ORDER BY rowid DESC LIMIT {max_matches}"
    match_count, oldest_id = _fetch_one(f"SELECT count(*), min(rowid) FROM ({newest_sql})", [fts_query])
    # Select from `oldest_id` instead of repeating the LIMIT: a concurrently inserted match would displace one.
    conversation_ids_sql = (
        f"SELECT conversation_id FROM conversations_message WHERE id IN ({matches_sql} AND rowid >= %s)"
    )
    newest_filter = Q(pk__in=RawSQL(conversation_ids_sql, [fts_query, oldest_id or 0]))
    if match_count < max_matches:
        return newest_filter
    # `newest_filter` covers the newest matches, so test only older messages. The unary plus stops SQLite from using
    # their IDs for an index lookup.
    per_message_test = _build_message_exists(
        f"m.id < %s AND EXISTS ({matches_sql} AND rowid = m.id)", [oldest_id, fts_query]
    )
    all_matches_test = _build_message_exists(f"m.id < %s AND +m.id IN ({matches_sql})", [oldest_id, fts_query])
    newest_ids = conversations.order_by("-last_active_at").values("pk")[:MAX_INDIVIDUAL_TESTS]
    return newest_filter | Q(Case(When(pk__in=newest_ids, then=per_message_test), default=all_matches_test))


def _build_postgresql_match(phrases: list[Phrase]) -> tuple[str, list[str]]:
    """Return the SQL and parameters that test the message `m`.

    The index finds the messages that have every word, and a pattern tests their order: a tsvector records only 255
    positions of a word, and none past 16,383. Words hold no ASCII punctuation, so they need no escaping.
    """
    all_words = " & ".join(f"'{word}'" for word in sorted({word for phrase in phrases for word in phrase}))
    conditions, params = ["m.words @@ %s::tsquery"], [f"({all_words}) | {_OVERFLOW_MARKER}"]
    text_test = 'coalesce(m.spaced_content, m.content) COLLATE "C" ~* %s'
    for phrase in phrases:
        conditions.append(
            text_test if len(phrase) > 1 else f"(NOT m.words @@ '{_OVERFLOW_MARKER}'::tsquery OR {text_test})"
        )
        params.append(f"(?:^|{SEPARATOR_PATTERN}){f'{SEPARATOR_PATTERN}+'.join(phrase)}(?:$|{SEPARATOR_PATTERN})")
    return " AND ".join(conditions), params


def _build_postgresql_filter(phrases: list[Phrase]) -> Q:
    (match_sql, params), max_matches = _build_postgresql_match(phrases), MAX_INDEX_MATCHES["postgresql"]
    sample_sql = f"SELECT * FROM conversations_message ORDER BY id DESC LIMIT {SAMPLE_SIZE}"
    [sample_match_count] = _fetch_one(f"SELECT count(*) FROM ({sample_sql}) m WHERE {match_sql}", params)
    if sample_match_count < SAMPLE_SIZE * COMMON_TERM_RATIO:
        # Without MATERIALIZED, the planner expects to reach the LIMIT early, and scans every message for a term that
        # has no match.
        match_count, conversation_ids = _fetch_one(
            f"""WITH matches AS MATERIALIZED (SELECT conversation_id FROM conversations_message m WHERE {match_sql})
                SELECT count(*), array_agg(DISTINCT conversation_id)
                FROM (SELECT * FROM matches LIMIT {max_matches}) limited_matches""",
            params,
        )
        if match_count < max_matches:
            return Q(pk__in=RawSQL("SELECT unnest(%s::bigint[])", [conversation_ids or []]))
    return Q(_build_message_exists(match_sql, params))


def _build_message_exists(condition: str, params: list[Any]) -> RawSQL:
    messages_sql = "SELECT 1 FROM conversations_message m WHERE m.conversation_id = conversations_conversation.id"
    return RawSQL(f"EXISTS ({messages_sql} AND {condition})", params, output_field=BooleanField())


def _fetch_one(sql: str, params: list[Any]) -> tuple[Any, ...]:
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return cursor.fetchone()
