"""Serialize a grounding's citations, receipt and findings. The format is compact because every reply has a row."""

import zlib
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from conversations.storage.layouts import RecordLayout, StoredField
from conversations.storage.versioning import JsonDocument, VersionedFormat
from rationale.schemas import Citation, Finding, RationaleOutcome, ReceiptLine

# A new StoredField with a default needs no new version. For any other change, append an upgrade function and add
# the new version to `DICTIONARIES`.
GROUNDING_FORMAT = VersionedFormat("a stored grounding", upgrades=())

CITATION_LAYOUT = RecordLayout(
    Citation,
    StoredField("source", attribute="source"),
    StoredField("source_id", attribute="source_id"),
    StoredField("part", attribute="part", default=""),
    StoredField("start", attribute="start"),
    StoredField("end", attribute="end"),
    StoredField("quote", attribute="quote"),
    StoredField("label", attribute="label", default=""),
)
RECEIPT_LINE_LAYOUT = RecordLayout(
    ReceiptLine,
    StoredField("value", attribute="value"),
    StoredField("kind", attribute="kind"),
    StoredField("start", attribute="start"),
    StoredField("end", attribute="end"),
    StoredField("status", attribute="status"),
    StoredField("sources", attribute="sources", default=[]),
    StoredField("computation", attribute="computation", default=""),
    StoredField("reason", attribute="reason", default=None),
)
FINDING_LAYOUT = RecordLayout(
    Finding,
    StoredField("kind", attribute="kind"),
    StoredField("summary", attribute="summary"),
    StoredField("citations", attribute="citations"),
    StoredField("found_by", attribute="found_by", default="code"),
)

# A payload of a few hundred bytes compresses well only with a preset dictionary.
# Never edit a dictionary: a row decompresses correctly only with the exact bytes that compressed it.
_DICTIONARY_V1 = (
    b'"kind":"percentage""kind":"duration""kind":"count""status":"chosen""status":"unsupported"'
    b'"status":"computed","computation":"'
    b'{"citations":[{"source":"prompt","source_id":"","start":,"end":,"quote":"","label":""}]}'
    b'{"source":"message","source_id":"","start":,"end":,"quote":"","label":"User"}]},'
    b'{"value":"","kind":"number","start":{"value":"","kind":"time","start":{"value":"","kind":"date","start":'
    b'{"value":"$","kind":"amount","start":'
    b'{"citations":[{"source":"tool_call","source_id":"'
    b'"}],"receipt":[{"value":"","kind":"id","start":,"end":,"status":"found","sources":'
    b'[{"source":"tool_call","source_id":"","part":"output","start":,"end":,"quote":"","label":"get_"}]}]}'
)
DICTIONARIES = {1: _DICTIONARY_V1}
_RAW_DEFLATE = -zlib.MAX_WBITS
# The version selects the dictionary, so it precedes the compressed bytes: this marker, then one byte.
# Version 1 has no prefix. No DEFLATE stream starts with 0xFF, which would declare the reserved block type.
_VERSION_MARKER = 0xFF


class GroundingDetail(NamedTuple):
    """Citations, receipt lines and findings as dicts keyed by attribute name.

    They are validated as part of their `Why`, which is faster than validating them individually.
    """

    citations: list[dict[str, Any]]
    receipt: list[dict[str, Any]]
    findings: list[dict[str, Any]]
    selection: dict[str, int]


def pack_detail(outcome: RationaleOutcome) -> bytes:
    document = {
        "citations": [CITATION_LAYOUT.encode_record(citation) for citation in outcome.citations],
        "receipt": [_encode_receipt_line(line) for line in outcome.receipt],
        "findings": [_encode_finding(finding) for finding in outcome.findings],
        "selection": outcome.selection,
    }
    version = GROUNDING_FORMAT.current_version
    prefix = bytes([_VERSION_MARKER, version]) if version > 1 else b""
    compressor = zlib.compressobj(wbits=_RAW_DEFLATE, zdict=DICTIONARIES[version])
    content = to_json({key: value for key, value in document.items() if value})
    return prefix + compressor.compress(content) + compressor.flush()


def unpack_detail(packed: bytes | memoryview) -> GroundingDetail:
    packed = bytes(packed)
    version, compressed = (packed[1], packed[2:]) if packed[0] == _VERSION_MARKER else (1, packed)
    GROUNDING_FORMAT.validate_version(version)
    content = zlib.decompressobj(_RAW_DEFLATE, zdict=DICTIONARIES[version]).decompress(compressed)
    document = GROUNDING_FORMAT.upgrade_document(from_json(content), version)
    return GroundingDetail(
        citations=[CITATION_LAYOUT.decode_record(record) for record in document.get("citations", [])],
        receipt=[_decode_receipt_line(record) for record in document.get("receipt", [])],
        findings=[_decode_finding(record) for record in document.get("findings", [])],
        selection=document.get("selection", {}),
    )


def _encode_finding(finding: Finding) -> JsonDocument:
    citations = [CITATION_LAYOUT.encode_record(citation) for citation in finding.citations]
    return FINDING_LAYOUT.encode_record(finding) | {"citations": citations}


def _decode_finding(record: JsonDocument) -> dict[str, Any]:
    record["citations"] = [CITATION_LAYOUT.decode_record(citation) for citation in record["citations"]]
    return FINDING_LAYOUT.decode_record(record)


def _encode_receipt_line(line: ReceiptLine) -> JsonDocument:
    record = RECEIPT_LINE_LAYOUT.encode_record(line)
    if line.sources:
        record["sources"] = [CITATION_LAYOUT.encode_record(citation) for citation in line.sources]
    return record


def _decode_receipt_line(record: JsonDocument) -> dict[str, Any]:
    record["sources"] = [CITATION_LAYOUT.decode_record(source) for source in record.get("sources", [])]
    return RECEIPT_LINE_LAYOUT.decode_record(record)
