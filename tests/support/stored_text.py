"""Search the test database's rows and files for a text."""

from pathlib import Path

from django.db import connection

from conversations.encoding.compression import zstd
from rationale.models import Grounding
from rationale.payloads import unpack_detail
from tests.factories import dump_all_tables

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def find_tables_containing(text):
    """Return the labels of the models with a row that contains `text`, including in compressed columns."""

    def decompress_value(value):
        return zstd.decompress(value) if isinstance(value, bytes) and value.startswith(ZSTD_MAGIC) else value

    rows_by_table = dump_all_tables()
    rows_by_table[Grounding._meta.label] = [
        {"detail": unpack_detail(packed)} for packed in Grounding.objects.values_list("packed_detail", flat=True)
    ]
    return {
        table
        for table, rows in rows_by_table.items()
        if text in str([list(map(decompress_value, row.values())) for row in rows])
    }


def read_database_bytes():
    """Return the bytes of SQLite's files, or of PostgreSQL's search index."""
    if connection.vendor == "sqlite":
        path = Path(connection.settings_dict["NAME"])
        return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
    with connection.cursor() as cursor:
        cursor.execute("CHECKPOINT")
        cursor.execute("SELECT pg_read_binary_file(pg_relation_filepath('message_words'))")
        return bytes(cursor.fetchone()[0])
