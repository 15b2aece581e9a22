import hashlib
import zlib
from base64 import b64decode
from dataclasses import asdict, dataclass, field

import pytest
from django.core.exceptions import ImproperlyConfigured
from hypothesis import given
from hypothesis import strategies as st

from conversations.encoding.compression import zstd
from conversations.encoding.text import pack_json, unpack_json
from conversations.ingestion.service import record_turns
from conversations.models import Prompt, Trace
from conversations.parsers.otlp.spans import ModelMessage, ToolCallRequest
from conversations.schemas import Step, StepType, Turn
from conversations.selectors import StoredTraces
from conversations.storage import payloads
from conversations.storage.layouts import RecordLayout, StoredField
from conversations.storage.payloads import TracePayload, pack_trace, pack_waiting_spans
from conversations.storage.spans import SPAN_LAYOUT
from conversations.storage.versioning import UnsupportedVersionError, VersionedFormat
from evaluation.runs import stored_figures
from rationale import payloads as grounding_payloads
from rationale.payloads import pack_detail, unpack_detail
from rationale.schemas import RationaleOutcome
from tests.upgrade.formats.samples import OUTCOME, SPANS, TRACE, TRACE_ID, load_version_1

LAYOUTS = [
    SPAN_LAYOUT,
    payloads.STEP_LAYOUT,
    payloads.HISTORY_LAYOUT,
    grounding_payloads.CITATION_LAYOUT,
    grounding_payloads.RECEIPT_LINE_LAYOUT,
    grounding_payloads.FINDING_LAYOUT,
    stored_figures.SCORE_LAYOUT,
    stored_figures.FIGURES_LAYOUT,
    stored_figures.FAILURE_GROUP_LAYOUT,
    stored_figures.HEALTH_LAYOUT,
]


def load_bytes(name):
    return b64decode(load_version_1(name))


def record_sample_trace():
    return record_turns([Turn(agent="leasing", conversation="c-1", trace=TRACE)])


def read_outcome(packed):
    detail = unpack_detail(packed)
    return RationaleOutcome(
        model=OUTCOME.model, citations=detail.citations, receipt=detail.receipt, selection=detail.selection
    )


def decompress_grounding(packed):
    return zlib.decompressobj(-zlib.MAX_WBITS, zdict=grounding_payloads.DICTIONARIES[1]).decompress(packed)


@dataclass
class Renamed:
    title: str
    tags: list[str] = field(default_factory=lambda: ["a new default"])


RENAMED_LAYOUT = RecordLayout(Renamed, StoredField("name", "title"), StoredField("labels", "tags", []))


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.value_class.__name__)
def test_layout_stores_every_attribute(layout):
    assert layout.unstored_attributes == set(), "Add a StoredField, or the value is lost when it is stored."


def test_span_arrays_store_every_attribute():
    assert (len(ModelMessage._fields), len(ToolCallRequest._fields)) == (6, 3), (
        "Store the new attribute in storage/spans.py."
    )


def test_layout_rejects_unknown_attribute():
    with pytest.raises(ImproperlyConfigured, match=r"Renamed has no attributes \['name'\]"):
        RecordLayout(Renamed, StoredField("name", "name"), StoredField("labels", "tags", []))


def test_encode_record_uses_stored_keys_and_defaults():
    assert RENAMED_LAYOUT.encode_record(Renamed("a")) == {"name": "a", "labels": ["a new default"]}


def test_decode_record_uses_stored_keys_and_defaults():
    assert Renamed(**RENAMED_LAYOUT.decode_record({"name": "a"})) == Renamed("a", [])


def test_construct_model_gives_unstored_attribute_its_default():
    layout = RecordLayout(Step, StoredField("type", "type"), StoredField("title", "name"))
    assert layout.construct_model({"type": "stage", "title": "a"}) == Step(type=StepType.STAGE, name="a")


def test_decode_record_copies_mutable_defaults():
    RENAMED_LAYOUT.decode_record({"name": "a"})["tags"].append("changed")
    assert RENAMED_LAYOUT.decode_record({"name": "a"})["tags"] == []


def test_decode_record_rejects_missing_required_key():
    with pytest.raises(ValueError, match=r"lacks the keys \['name'\]"):
        RENAMED_LAYOUT.decode_record({})


@pytest.mark.parametrize(
    ("version", "expected"), [({}, "ab"), ({"format_version": 2}, "b"), ({"format_version": 3}, "")]
)
def test_upgrade_document_applies_later_upgrades_in_order(version, expected):
    upgrades = [lambda old: {"applied": old["applied"] + "a"}, lambda old: {"applied": old["applied"] + "b"}]
    assert VersionedFormat("test", upgrades).upgrade_document({"applied": "", **version})["applied"] == expected


@pytest.mark.parametrize("version", [2, 0, -1, "1", True, None, [1]])
def test_trace_payload_rejects_unknown_version(version):
    with pytest.raises(UnsupportedVersionError, match=r"a stored trace has format version .* upgrade Compass"):
        TracePayload(pack_json({"format_version": version}))


def test_pack_trace_writes_version_1_bytes():
    assert zstd.decompress(pack_trace(TRACE, SPANS)) == zstd.decompress(load_bytes("trace_with_spans"))


def test_pack_waiting_spans_writes_version_1_records():
    assert unpack_json(pack_waiting_spans(SPANS)) == {"spans": unpack_json(load_bytes("waiting_spans"))}


@pytest.mark.parametrize(("name", "trace"), [("trace_with_spans", TRACE), ("waiting_spans", None)])
def test_decode_spans_reads_version_1(name, trace):
    assert list(map(asdict, TracePayload(load_bytes(name)).decode_spans(trace))) == list(map(asdict, SPANS))


@given(
    output=st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda children: st.lists(children) | st.dictionaries(st.text(), children),
        max_leaves=8,
    ),
    step_type=st.sampled_from(StepType),
    started_at=st.none() | st.integers(0, 4 * 10**15).map(lambda microseconds: microseconds / 10**6),
)
def test_decode_steps_inverts_pack_trace(output, step_type, started_at):
    steps = [Step(type=step_type, output=output, started_at=started_at)]
    assert TracePayload(pack_trace(TRACE.model_copy(update={"steps": steps}))).decode_steps() == steps


def test_trace_payload_upgrades_only_earlier_versions(monkeypatch):
    upgraded_format = VersionedFormat("a stored trace", [lambda old: {**old, "gaps": ["upgraded"]}])
    monkeypatch.setattr(payloads, "TRACE_FORMAT", upgraded_format)
    assert TracePayload(load_bytes("trace")).gaps == ["upgraded"]
    assert TracePayload(pack_trace(TRACE)).gaps == TRACE.gaps


@pytest.mark.django_db
def test_stored_traces_reads_version_1():
    record_sample_trace()
    Trace.objects.update(packed_body=load_bytes("trace"))
    assert StoredTraces(Trace.objects.all())[TRACE_ID] == TRACE


@pytest.mark.django_db
def test_record_turns_treats_resent_version_1_trace_as_repeat():
    record_sample_trace()
    Trace.objects.update(packed_body=load_bytes("trace"))
    assert record_sample_trace().trace_count == 0


@pytest.mark.django_db
def test_record_turns_keeps_prompt_tools_and_history_digests():
    record_sample_trace()
    assert dict(Prompt.objects.values_list("part", "digest")) == load_version_1("prompt_digests")


def test_trace_endpoint_names_unknown_version(api):
    record_sample_trace()
    Trace.objects.update(packed_body=pack_json({"format_version": 99}))
    response = api.get("/api/v1/traces/")
    assert response.status_code == 500
    assert "format version 99" in response.text


def test_grounding_dictionary_is_frozen():
    assert hashlib.sha256(grounding_payloads.DICTIONARIES[1]).hexdigest() == load_version_1(
        "grounding_dictionary_sha256"
    )


def test_every_grounding_version_has_a_dictionary():
    assert list(grounding_payloads.DICTIONARIES) == list(
        range(1, grounding_payloads.GROUNDING_FORMAT.current_version + 1)
    )


def test_pack_detail_writes_version_1_bytes():
    assert decompress_grounding(pack_detail(OUTCOME)) == decompress_grounding(load_bytes("grounding"))


def test_unpack_detail_reads_version_1():
    assert read_outcome(memoryview(load_bytes("grounding"))) == OUTCOME


def test_unpack_detail_rejects_unknown_version():
    with pytest.raises(UnsupportedVersionError, match="a stored grounding has format version 99"):
        unpack_detail(b"\xff\x63anything")


def test_unpack_detail_selects_dictionary_and_upgrades_by_version(monkeypatch):
    upgraded_format = VersionedFormat("a stored grounding", [lambda old: {**old, "selection": {"upgraded": 1}}])
    monkeypatch.setattr(grounding_payloads, "GROUNDING_FORMAT", upgraded_format)
    monkeypatch.setitem(grounding_payloads.DICTIONARIES, 2, b'{"citations":[{"source":"another dictionary')
    assert read_outcome(load_bytes("grounding")) == OUTCOME.model_copy(update={"selection": {"upgraded": 1}})
    assert read_outcome(pack_detail(OUTCOME)) == OUTCOME
