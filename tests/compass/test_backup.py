import json
import stat
from functools import partial

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from conversations.auth.api_keys import create_api_key
from conversations.encoding.compression import zstd
from conversations.ingestion.service import record_turns
from conversations.models import Agent, Conversation
from conversations.privacy.scrubbing import finish_erasures
from tests.factories import build_turn, dump_all_tables, populate_agent_tables
from tests.support.turns import build_turn_json


def exclude_audit_tables(rows_by_table):
    """Drop the audit and counter tables, which the backup and restore commands themselves write to."""
    return {
        table: rows
        for table, rows in rows_by_table.items()
        if table not in ("conversations.AuditEvent", "conversations.Counter")
    }


@pytest.fixture
def backup_path(transactional_db, tmp_path):
    return tmp_path / "backup"


def test_backup_creates_owner_only_file(backup_path):
    call_command("backup", backup_path)
    assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600


def test_backup_rejects_existing_file(backup_path):
    call_command("backup", backup_path)
    with pytest.raises(CommandError, match="exists already"):
        call_command("backup", backup_path)


def test_backup_rejects_database_without_tables(make_install, tmp_path):
    process = make_install(migrated=False).run("backup", tmp_path / "backup", check=False)
    assert process.returncode == 1
    assert "no Compass tables" in process.stderr
    assert not (tmp_path / "backup").exists()


def test_restore_replaces_all_rows(backup_path):
    populate_agent_tables("leasing", "zyzzyva", 1001)
    expected = dump_all_tables()
    call_command("backup", backup_path)
    record_turns([build_turn(conversation="after-backup")])

    call_command("restore", backup_path, "--replace")

    assert exclude_audit_tables(dump_all_tables()) == exclude_audit_tables(expected)
    assert not Conversation.objects.filter(external_id="after-backup").exists()


def test_restore_requires_replace_for_nonempty_database(backup_path):
    call_command("backup", backup_path)
    record_turns([build_turn()])
    expected = dump_all_tables()
    with pytest.raises(CommandError, match="--replace"):
        call_command("restore", backup_path)
    assert dump_all_tables() == expected


def test_restore_of_corrupt_file_changes_nothing(backup_path):
    populate_agent_tables("leasing", "zyzzyva", 1001)
    call_command("backup", backup_path)
    record_turns([build_turn(conversation="after-backup")])
    expected, content = dump_all_tables(), backup_path.read_bytes()
    bit_flipped = content[:-300] + bytes([content[-300] ^ 1]) + content[-299:]
    for corrupt_content in (content[:-2], content[: len(content) // 2], bit_flipped, b"", b"not a backup"):
        backup_path.write_bytes(corrupt_content)
        with pytest.raises(CommandError, match="Nothing was changed"):
            call_command("restore", backup_path, "--replace")
    assert dump_all_tables() == expected


@pytest.fixture
def backup_with_other_secret(backup_path, settings):
    """Back up an agent that uses redaction, then empty the database and change SECRET_KEY."""
    Agent.objects.create(slug="leasing", redact=["email"])
    call_command("backup", backup_path)
    Agent.objects.all().delete()
    settings.SECRET_KEY = "another"
    return backup_path


def test_restore_rejects_redacted_backup_under_other_secret(backup_with_other_secret):
    with pytest.raises(CommandError, match="COMPASS_SECRET_KEY"):
        call_command("restore", backup_with_other_secret)
    assert not Agent.objects.exists()


def test_restore_accepts_other_secret_with_new_secret_option(backup_with_other_secret):
    call_command("restore", backup_with_other_secret, "--new-secret")
    assert Agent.objects.exists()


def read_backup_rows(backup):
    rows_by_table, rows = {}, []
    for record in map(json.loads, zstd.decompress(backup.read_bytes()).splitlines()):
        if isinstance(record, list):
            rows.append(record)
        elif "table" in record:
            rows = rows_by_table[record["table"]] = []
    return {
        table: sorted(rows, key=partial(json.dumps, sort_keys=True))
        for table, rows in rows_by_table.items()
        if table != "conversations_auditevent"
    }


def test_restore_moves_all_data_to_other_database_vendor(transactional_db, make_install, tmp_path, key_client):
    populate_agent_tables("leasing", "zyzzyva", 1001)
    api = key_client("admin")
    turn = build_turn_json(reply="Order 9007199254740993 ✓")
    turn["messages"][1]["artifacts"] = [{"order": 9007199254740993, "share": 0.1}]
    erased_id = api.post("/api/v1/turns/", [turn, build_turn_json(conversation="erased")]).json()[1]["conversation_id"]
    api.delete(f"/api/v1/conversations/{erased_id}/")
    assert finish_erasures()  # PostgreSQL defers this to a job, and a restore would otherwise do it.
    key = create_api_key("moved", ["admin"])
    call_command("backup", tmp_path / "old")

    destination = make_install("postgresql" if connection.vendor == "sqlite" else "sqlite", migrated=False)
    destination.run("restore", tmp_path / "old")
    destination.run("backup", tmp_path / "new")
    assert read_backup_rows(tmp_path / "new") == read_backup_rows(tmp_path / "old")
    assert ": verified" in destination.run("verify_scorecards").stdout
    destination.http.headers["Authorization"] = f"Bearer {key}"
    destination.serve()
    assert len(destination.http.get("/api/v1/conversations/?search=9007199254740993").json()["results"]) == 1
    erased_result, new_result = destination.send_turns(
        [build_turn_json(conversation="erased"), build_turn_json(conversation="fresh")]
    )
    assert erased_result["conversation_id"] is None
    assert int(new_result["conversation_id"]) > int(erased_id)


def rewrite_header(backup_path, **changes):
    header, rows = zstd.decompress(backup_path.read_bytes()).split(b"\n", 1)
    backup_path.write_bytes(zstd.compress(json.dumps(json.loads(header) | changes).encode() + b"\n" + rows))


@pytest.mark.parametrize(
    ("header_changes", "expected_message"),
    [
        ({"migrations": [["conversations", "9999_future"]]}, "newer release.*conversations.9999_future"),
        ({"format": "compass-backup-99"}, "newer release.*compass-backup-99"),
        ({"columns": {}}, "do not match its migrations"),
    ],
)
def test_restore_rejects_unsupported_header(transactional_db, tmp_path, header_changes, expected_message):
    call_command("backup", tmp_path / "backup")
    rewrite_header(tmp_path / "backup", **header_changes)
    with pytest.raises(CommandError, match=expected_message) as raised:
        call_command("restore", tmp_path / "backup")
    assert raised.value.returncode == 2
