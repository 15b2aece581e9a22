"""The stored form of a trace: its steps, gaps and spans as one JSON document, and its history entries.

The document is compressed with Zstandard and no dictionary. Reading bypasses intake validation, so a stricter
intake rule cannot make a stored row unreadable.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from conversations.encoding.text import pack_json, unpack_json
from conversations.parsers.otlp.spans import Span
from conversations.schemas import CallPurpose, HistoryEntry, Step, StepType, Trace
from conversations.storage.calls import decode_calls, encode_calls
from conversations.storage.layouts import RecordLayout, StoredField
from conversations.storage.shared_values import SharedValues
from conversations.storage.spans import decode_spans, encode_spans, list_span_ids
from conversations.storage.versioning import JsonDocument, VersionedFormat

# A new StoredField with a default needs no new version. For any other change, append an upgrade function.
TRACE_FORMAT = VersionedFormat("a stored trace", upgrades=())

STEP_LAYOUT = RecordLayout(
    Step,
    StoredField("type", attribute="type"),
    StoredField("name", attribute="name", default=""),
    StoredField("model", attribute="model", default=""),
    StoredField("text", attribute="text", default=""),
    StoredField("input", attribute="input", default=None),
    StoredField("output", attribute="output", default=None),
    StoredField("error", attribute="error", default=""),
    StoredField("input_tokens", attribute="input_tokens", default=None),
    StoredField("output_tokens", attribute="output_tokens", default=None),
    StoredField("started_at", attribute="started_at", default=None),
    StoredField("ended_at", attribute="ended_at", default=None),
    StoredField("span_id", attribute="span_id", default=""),
    StoredField("attributes", attribute="attributes", default={}),
    StoredField("parent_span_id", attribute="parent_span_id", default=""),
    StoredField("purpose", attribute="purpose", default=None),
    StoredField("response_id", attribute="response_id", default=""),
    # `pack_trace` moves this to the document's `calls`.
    StoredField("call", attribute="call", default=None),
)
# History entries are hashed and shared between traces, so this layout may only gain fields that have a default.
HISTORY_LAYOUT = RecordLayout(
    HistoryEntry,
    StoredField("role", attribute="role"),
    StoredField("content", attribute="content"),
)
_STEP_TYPES = {step_type.value: step_type for step_type in StepType}
_TIMESTAMP_KEYS = ("started_at", "ended_at")


class TracePayload:
    """A decompressed payload in the current version. Each part is decoded on request."""

    def __init__(self, packed: bytes | memoryview) -> None:
        document = unpack_json(packed)
        # In version 1, waiting spans may also be a bare array.
        self._document = TRACE_FORMAT.upgrade_document({"spans": document} if isinstance(document, list) else document)

    @property
    def gaps(self) -> list[str]:
        return self._document.get("gaps", [])

    @property
    def span_ids(self) -> list[str]:
        return list_span_ids(self._document.get("spans", []))

    def decode_steps(self) -> list[Step]:
        """Decode the steps without their `call`, which refers to texts outside the payload."""
        return [_decode_step(record) for record in self._document.get("steps", [])]

    @property
    def has_calls(self) -> bool:
        return "calls" in self._document

    def restore_calls(self, trace: Trace, call_prompts: Sequence[Any]) -> None:
        """Set `call` on those steps of `trace`, decoded from this payload, that were sent with one."""
        for index, call in decode_calls(self._document["calls"], SharedValues(trace, call_prompts)).items():
            trace.steps[index].call = call

    def decode_spans(self, trace: Trace | None = None, call_prompts: Sequence[Any] = ()) -> list[Span]:
        """Decode the spans. Unless they are waiting, pass the `trace` and `call_prompts` stored with them."""
        return decode_spans(self._document.get("spans", []), SharedValues(trace, call_prompts))


def pack_trace(trace: Trace, spans: Sequence[Span] = (), call_prompts: Sequence[Any] = ()) -> bytes:
    """Return the value for `Trace.packed_body`."""
    document: JsonDocument = {}
    if trace.steps:
        document["steps"] = [STEP_LAYOUT.encode_record(step) for step in trace.steps]
        if [record for record in document["steps"] if record.pop("call", None) is not None]:
            document["calls"] = encode_calls(trace, SharedValues(trace, call_prompts))
    if trace.gaps:
        document["gaps"] = trace.gaps
    if spans:
        document["spans"] = encode_spans(spans, SharedValues(trace, call_prompts))
    return pack_json(TRACE_FORMAT.add_version(document))


def pack_waiting_spans(spans: Iterable[Span]) -> bytes:
    """Return the value for `WaitingSpans.packed_spans`: a trace payload that holds only spans."""
    return pack_json(TRACE_FORMAT.add_version({"spans": encode_spans(spans, SharedValues(None))}))


def encode_history(history: Iterable[HistoryEntry]) -> list[JsonDocument]:
    return [HISTORY_LAYOUT.encode_record(entry) for entry in history]


def decode_history(records: Iterable[JsonDocument]) -> list[HistoryEntry]:
    return [HISTORY_LAYOUT.construct_model(record) for record in records]


def _decode_step(record: JsonDocument) -> Step:
    record = {**record, "type": _STEP_TYPES[record["type"]]}
    if "purpose" in record:
        record["purpose"] = CallPurpose(record["purpose"])
    for key in _TIMESTAMP_KEYS:
        if key in record:
            record[key] = datetime.fromisoformat(record[key])
    return STEP_LAYOUT.construct_model(record)
