"""A release's export, run JSON and migration files."""

import gzip
import hashlib
import json

import pytest

from tests.support.install import REPOSITORY_ROOT
from tests.upgrade.responses import find_differences

# An import assigns new IDs, and an export holds no runs.
REASSIGNED_KEYS = {"id", "conversation_id", "message_id", "verdict_id", "item_id", "case_id"}
RESTORED_KEYS = ("messages", "traces", "verdicts", "feedback", "reviews")


def remove_ids(value):
    if isinstance(value, dict):
        return {key: remove_ids(item) for key, item in value.items() if key not in REASSIGNED_KEYS}
    return [remove_ids(item) for item in value] if isinstance(value, list) else value


def parse_export(text):
    """Return the restorable content of each exported conversation, by external ID."""
    conversations = {}
    for case_file in map(json.loads, text.splitlines()):
        content = remove_ids({key: case_file[key] for key in RESTORED_KEYS})
        content["verdicts"].sort(key=lambda verdict: (verdict["created_at"], verdict["criterion"]))
        conversations[case_file["external_id"]] = content
    return conversations


def test_import_restores_exported_conversations(format_directory, make_install, database_vendor, tmp_path):
    export = gzip.decompress((format_directory / "export.jsonl.gz").read_bytes())
    (tmp_path / "export.jsonl").write_bytes(export)
    install = make_install(database_vendor)
    install.run("import_conversations", tmp_path / "export.jsonl", "--agent", "leasing")
    actual = parse_export(install.run("export_conversations").stdout)
    expected = parse_export(export.decode())
    # An export holds no timers, so a pending Why is not restored.
    del expected["pending"]["messages"][1]["why"]
    assert list(find_differences(expected, actual)) == []


@pytest.mark.parametrize(("function_name", "expected_exit_code"), [("answer", 0), ("answer_incorrectly", 1)])
def test_run_batch_compares_with_released_baseline(format_directory, make_install, function_name, expected_exit_code):
    options = ["--target", f"target.py:{function_name}", "--attempts", 2, "--build", "v2", "--baseline", "run.json"]
    process = make_install().run("run_batch", "batch.yaml", *options, check=False, cwd=format_directory)
    assert process.returncode == expected_exit_code, process.stderr
    assert "Traceback" not in process.stderr


def test_released_migrations_are_unchanged(format_directory):
    lines = (format_directory / "migrations.sha256").read_text().splitlines()
    expected = {path: checksum for checksum, path in map(str.split, lines)}
    assert {path: hashlib.sha256((REPOSITORY_ROOT / path).read_bytes()).hexdigest() for path in expected} == expected
