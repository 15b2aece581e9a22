"""Create the full-text index of messages. A database of release 601074c already has it, and is left unchanged."""

from django.db import migrations

# This must normalize text as `conversations.search` normalizes a query. A tsvector holds at most 1 MB.
POSTGRESQL_TEXT = r"""regexp_replace(regexp_replace(
    left(normalize(coalesce(spaced_content, content), NFD), 200000), '[\u0300-\u036f]', '', 'g'),
    '[\u0021-\u002f\u003a-\u0040\u005b-\u0060\u007b-\u007e]+', ' ', 'g')"""
POSTGRESQL_STATEMENTS = [
    # A stored column, not only an index: testing one message would otherwise parse its text again, 50 times as slowly.
    f"""ALTER TABLE conversations_message ADD COLUMN IF NOT EXISTS words tsvector
        GENERATED ALWAYS AS (to_tsvector('simple', {POSTGRESQL_TEXT})) STORED""",
    "CREATE INDEX IF NOT EXISTS message_words ON conversations_message USING gin (words)",
]

# Combining marks, such as Hindi's vowel signs, are part of a token, except the two emoji variation selectors.
SQLITE_TOKENIZER = "unicode61 remove_diacritics 2 categories 'L* N* Co Mc Mn' separators '\ufe0e\ufe0f'"
SQLITE_INSERT = "INSERT INTO message_words(rowid, content) VALUES (new.id, coalesce(new.spaced_content, new.content))"
SQLITE_DELETE = """INSERT INTO message_words(message_words, rowid, content)
    VALUES ('delete', old.id, coalesce(old.spaced_content, old.content))"""
SQLITE_STATEMENTS = [
    f"""CREATE VIRTUAL TABLE message_words USING fts5(
        content, content=conversations_message, content_rowid=id, columnsize=0, tokenize="{SQLITE_TOKENIZER}")""",
    # Messages exist at this point when an earlier backup is being restored.
    "INSERT INTO message_words(rowid, content) SELECT id, coalesce(spaced_content, content) FROM conversations_message",
    f"CREATE TRIGGER message_words_add AFTER INSERT ON conversations_message BEGIN {SQLITE_INSERT}; END",
    f"CREATE TRIGGER message_words_remove AFTER DELETE ON conversations_message BEGIN {SQLITE_DELETE}; END",
    f"""CREATE TRIGGER message_words_change AFTER UPDATE OF content, spaced_content ON conversations_message
        BEGIN {SQLITE_DELETE}; {SQLITE_INSERT}; END""",
]


def create_search_index(apps, schema_editor):
    connection = schema_editor.connection
    if connection.vendor == "sqlite" and "message_words" in connection.introspection.table_names():
        return
    for statement in SQLITE_STATEMENTS if connection.vendor == "sqlite" else POSTGRESQL_STATEMENTS:
        schema_editor.execute(statement, None)


class Migration(migrations.Migration):
    dependencies = [("conversations", "0001_initial")]

    # Reversing keeps the index, because release 601074c has it too.
    operations = [migrations.RunPython(create_search_index, migrations.RunPython.noop)]
