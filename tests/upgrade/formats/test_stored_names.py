"""Names and shapes that are stored, exported or hashed directly from Python classes."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from compass.assistant.datasets.importer import import_dataset
from compass.assistant.datasets.mapping import DatasetMapping
from conversations.agents import ensure_agent
from conversations.encoding.text import unpack_json
from conversations.models import Conversation, ErasedId, Message, RedactionKind, Scope, Trace
from conversations.parsers.otlp import conventions
from conversations.parsers.otlp.gaps import CONTENT_NOT_CAPTURED_GAP, DROPPED_ATTRIBUTES_GAP, TRUNCATED_VALUE_GAP
from conversations.parsers.otlp.spans import SpanKind
from conversations.privacy.erased_ids import record_erased_ids
from evaluation.checks.results import CheckResult
from evaluation.models import PROBLEM_MESSAGE_ID
from evaluation.runs.grading import CASE_SHORTFALL_KEY
from rationale.values.types import ValueKind
from tests.upgrade.formats.samples import CHAT_TRANSCRIPT, DATASET_CSV, DATASET_MAPPING, load_version_1
from tests.upgrade.formats.shapes import INPUT_CLASSES, list_shapes

FROZEN_SHAPES = load_version_1("shapes")


@pytest.fixture(scope="module")
def shapes():
    return list_shapes()


@pytest.fixture
def import_record(db, tmp_path):
    def run_import(record):
        path = tmp_path / "record.json"
        path.write_text(json.dumps(record))
        call_command("import_conversations", str(path), agent="chat", stdout=StringIO(), stderr=StringIO())

    return run_import


@pytest.fixture
def exported_record(import_record):
    import_record(CHAT_TRANSCRIPT)
    call_command("export_conversations", stdout=(output := StringIO()), stderr=StringIO())
    Conversation.objects.all().delete()
    return json.loads(output.getvalue())


@pytest.mark.parametrize("name", FROZEN_SHAPES)
def test_shape_keeps_version_1_keys_defaults_and_values(shapes, name):
    assert set(FROZEN_SHAPES[name]) - set(shapes[name]) == set()


@pytest.mark.parametrize("name", [name for name in FROZEN_SHAPES if name in INPUT_CLASSES or name.startswith("check ")])
def test_input_shape_gains_no_required_key(shapes, name):
    known_paths = {"$"} | {fact.split()[0] for fact in FROZEN_SHAPES[name]}
    added_paths = [
        fact.split()[0] for fact in set(shapes[name]) - set(FROZEN_SHAPES[name]) if fact.endswith(" required")
    ]
    assert [path for path in added_paths if path.rpartition(".")[0].removesuffix("[]") in known_paths] == []


def test_export_states_format_version(exported_record):
    assert exported_record["format_version"] == 1


def test_import_reads_export_without_format_version(exported_record, import_record):
    del exported_record["format_version"]
    import_record(exported_record)
    assert Trace.objects.get().trace_id == exported_record["traces"][0]["trace_id"]


def test_import_rejects_export_of_newer_version(exported_record, import_record):
    del exported_record["traces"]
    with pytest.raises(CommandError, match="the export has format version 99"):
        import_record(exported_record | {"format_version": 99})


def test_imported_transcript_keeps_ids_and_content(import_record):
    """Any difference would make a repeated import of the same file a conflict or a duplicate."""
    import_record(CHAT_TRANSCRIPT)
    trace, expected = Trace.objects.get(), load_version_1("chat_transcript")
    assert trace.trace_id == expected["trace_id"]
    assert list(Message.objects.order_by("pk").values_list("external_id", flat=True)) == expected["message_ids"]
    assert unpack_json(trace.packed_body) == expected["payload"]


@pytest.mark.django_db
def test_imported_dataset_keeps_fingerprint_and_stored_values(tmp_path):
    (path := tmp_path / "salaries.csv").write_text(DATASET_CSV)
    source = import_dataset(path, DatasetMapping.model_validate(DATASET_MAPPING), "2026").source
    source.refresh_from_db()
    expected = load_version_1("dataset")
    assert source.fingerprint == expected["fingerprint"]
    assert source.mapping == expected["mapping"]
    assert source.listing == expected["listing"]
    assert source.observations.get().cells == expected["cells"]


@pytest.mark.django_db
def test_erased_id_digests_are_frozen():
    record_erased_ids(ensure_agent("leasing"), "conversation", ["c-9"])
    record_erased_ids(ensure_agent("leasing"), "trace", ["t-9"])
    assert sorted(ErasedId.objects.values_list("digest", flat=True)) == load_version_1("erased_digests")


def test_verdict_finding_keeps_stored_keys():
    finding = CheckResult(
        "fail", "a day", "none", [{"source": "message"}], check="c", dimension="d", stage="s", model="m"
    )
    assert finding.to_dict() == {
        "check": "c",
        "result": "fail",
        "reason": "Expected a day, but none.",
        "dimension": "d",
        "stage": "s",
        "model": "m",
        "evidence": [{"source": "message"}],
    }


@pytest.mark.django_db
def test_default_pinned_sections_are_frozen():
    assert ensure_agent("leasing").pinned_sections == ["CURRENT CALLER", "ACTIVE CAPABILITIES", "RETURNING TENANT"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (Scope.values, "ingest read review chat admin"),
        (RedactionKind.values, "email phone card ssn"),
        (list(ValueKind), "id amount percentage count number duration measure date day time email phone link"),
        (
            [value for name, value in vars(SpanKind).items() if name.isupper()],
            "model tool retrieval agent chain check other",
        ),
        ([CASE_SHORTFALL_KEY, PROBLEM_MESSAGE_ID], ":case problem"),
    ],
)
def test_constants_stored_in_json_are_frozen(values, expected):
    assert set(expected.split()) <= set(values)


@pytest.mark.parametrize("name", ["OpenInference", "Vercel AI SDK", "OpenTelemetry GenAI", "OpenLLMetry"])
def test_stored_convention_name_resolves(name):
    assert name in {convention.name for convention in conventions.CONVENTIONS}


def test_gaps_that_the_intake_report_matches_are_frozen():
    assert CONTENT_NOT_CAPTURED_GAP == "the content of a model call was not captured"
    assert DROPPED_ATTRIBUTES_GAP == "the sender dropped attributes of a span; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
    assert (
        TRUNCATED_VALUE_GAP
        == "a value was cut short or is not valid JSON; raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT if it is set"
    )
