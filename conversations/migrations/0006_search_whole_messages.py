"""Index every word of a message on PostgreSQL, and normalize non-ASCII text identically on both databases."""

from django.db import migrations

from conversations.encoding.search_text import SEPARATOR_PATTERN, build_search_text

ROWS_PER_QUERY = 200

# A tsvector holds 1 MB, and no word of 2 KB. No search query has a word of over 2,000 bytes.
POSTGRESQL_STATEMENTS = [
    f"""CREATE OR REPLACE FUNCTION compass_message_words(content text) RETURNS tsvector
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
    DECLARE
        words text[] := string_to_array(lower(regexp_replace(content, '{SEPARATOR_PATTERN}+', ' ', 'g') COLLATE "C"), ' ');
        byte_count bigint := octet_length(content);
    BEGIN
        IF byte_count > 2000 THEN
            SELECT coalesce(array_agg(word), '{{}}'), sum(octet_length(word)) INTO words, byte_count
            FROM (SELECT DISTINCT word FROM unnest(words) word WHERE octet_length(word) <= 2000) distinct_words;
        END IF;
        RETURN array_to_tsvector(CASE WHEN byte_count > 1000000 THEN '{{_overflow}}' ELSE array_remove(words, '') END);
    END $$""",
    """ALTER TABLE conversations_message ADD COLUMN words tsvector
        GENERATED ALWAYS AS (compass_message_words(coalesce(spaced_content, content))) STORED""",
    "CREATE INDEX message_words ON conversations_message USING gin (words)",
]


def rebuild_search_index(apps, schema_editor):
    connection = schema_editor.connection
    if connection.vendor == "sqlite":
        # A trigger updates the index.
        normalize_messages(connection, "length(CAST(content AS BLOB))")
        return
    schema_editor.execute("ALTER TABLE conversations_message DROP COLUMN IF EXISTS words", None)
    normalize_messages(connection, "octet_length(content)")
    # In a restore, the updates queue deferred foreign key checks, which would block ALTER TABLE.
    connection.check_constraints()
    for statement in POSTGRESQL_STATEMENTS:
        schema_editor.execute(statement, None)


def normalize_messages(connection, byte_count_sql):
    """Recalculate `spaced_content` for each message that is not ASCII."""
    select_sql = f"""SELECT id, content, spaced_content FROM conversations_message
        WHERE id > %s AND {byte_count_sql} > length(content) ORDER BY id LIMIT {ROWS_PER_QUERY}"""
    last_id = 0
    with connection.cursor() as cursor:
        while True:
            cursor.execute(select_sql, [last_id])
            if not (rows := cursor.fetchall()):
                return
            last_id = rows[-1][0]
            changes = [(text, pk) for pk, content, stored in rows if (text := build_search_text(content)) != stored]
            cursor.executemany("UPDATE conversations_message SET spaced_content = %s WHERE id = %s", changes)


class Migration(migrations.Migration):
    dependencies = [("conversations", "0005_end_users_from_spans")]

    operations = [migrations.RunPython(rebuild_search_index, migrations.RunPython.noop)]
