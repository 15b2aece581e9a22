"""Classify a tool call or retrieval as failed or empty from its error and output."""

import re
from dataclasses import dataclass

from rationale.evidence.sources import EvidenceSource, TextSpan
from rationale.values.parser import ValueKey

MAX_FAILURE_LENGTH = 160
MAX_EMPTY_RESULT_LENGTH = 400
MAX_ERROR_RECORD_LENGTH = 2_000

_ERROR_MESSAGE = re.compile(
    r"\s*(?:(?:\w*Error|\w*Exception|ERROR|error|Failed|Fehler|Erreur|Erro) ?(?::|- )\s*"
    r"|(?=Traceback \(most|Error \d{3}|Error (?:while|executing|calling) |Failed to |HTTP [45]\d\d"
    r"|[45]\d\d (?:Bad|Unauth|Forbid|Not [FA]|Too Many|Internal|Service Un|Gateway)"
    r"|(?i:(?:\w+ ){0,2}(?:timed out|connection refused|permission denied)\b.{0,60}\Z)))([^\n]+)"
)
_ERROR_FIELD = re.compile(r"(?i)errors?|error_?message|exception")
_ERROR_STATUS_FIELD = re.compile(
    r"""(?i)["'](?:(?:success|ok)["']:\s*false|is_?error["']:\s*true|status["']:\s*["']error"""
    r"""|status(?:_?code)?["']:\s*[45]\d\d\b)"""
)
# A failed call returns only a status and a reason. The record of a failed payment also has an ID and other fields.
_FAILURE_RECORD = re.compile(
    r"""(?i)\{["']status["']:\s*["']fail\w*["'],\s*["'](?:reason|message|detail)["']:[^:]*\}"""
)
_TEXT_BLOCK = re.compile(r'(?:\{"content": )?\[\{"type": "text", "text": "((?:[^"\\]|\\.)*+)')
_NO_RESULTS = re.compile(r"(?i)\s*(?:null|none|(?:no|0) (?:\w+ ){0,3}(?:found|results?|matches|available)\b.{0,80})\s*")
_METADATA_FIELD = re.compile(r"(?i)status|success|^ok$|message|query|page|limit|took|object|type|date")
_EMPTY_VALUES = ("null", "none", "false", '""', "''", "0", "[]", "{}")


@dataclass
class TracedCall:
    """A tool call or retrieval, with the span of its error message if it failed.

    `same_failure_count` is the number of calls so far with the same `failure_key`, including this one.
    """

    name: str
    input: EvidenceSource | None
    output: EvidenceSource | None
    failure: TextSpan | None
    same_failure_count: int = 0

    @property
    def failure_key(self) -> ValueKey:
        """Return a key that is equal for calls to the same tool with the same error message."""
        return "failure", (self.name, self.failure and self.failure.text)

    @property
    def empty_result_span(self) -> TextSpan | None:
        """Return the span of `output` that shows that the call found nothing, or None."""
        if self.failure or not (output := self.output) or len(output.text) > MAX_EMPTY_RESULT_LENGTH:
            return None
        if output.text.strip() == "{}" or _NO_RESULTS.fullmatch(output.text):
            return _build_full_span(output)
        lists = output.outline.lists
        if not lists or any(node.children for node in lists):
            return None
        # A record that merely has an empty list among its fields is not an empty result.
        input_text = self.input.text if self.input else ""
        fields = (field for field in output.outline.roots[0].children if not field.is_list)
        field_values = (
            output.text[field.start : field.end] for field in fields if not _METADATA_FIELD.search(field.key)
        )
        if any(
            field_value.lower() not in _EMPTY_VALUES and field_value not in input_text for field_value in field_values
        ):
            return None
        if _ERROR_FIELD.fullmatch(lists[0].key) or lists[0].key == "warnings":
            return None
        return TextSpan(output, lists[0].start, lists[0].end)


def find_failure_span(error: EvidenceSource | None, output: EvidenceSource | None) -> TextSpan | None:
    """Return the span of a call's error message, or None. Many tools report failure in `output` and set no `error`."""
    span: TextSpan | None
    if error and output and error.text == "failed":  # `error` is only a flag; the message is in `output`.
        span = _find_error_message(output) or _build_full_span(output)
    elif error:
        span = _find_error_message(error) or _build_full_span(error)
    elif not (output and (span := _find_error_message(output))):
        return None
    return span._replace(end=min(span.end, span.start + MAX_FAILURE_LENGTH))


def _build_full_span(source: EvidenceSource) -> TextSpan:
    return TextSpan(source, 0, len(source.text))


def _find_error_message(result: EvidenceSource) -> TextSpan | None:
    text = result.text
    if match := _ERROR_MESSAGE.match(text):
        return TextSpan(result, *match.span(1))
    if (block := _TEXT_BLOCK.match(text)) and (match := _ERROR_MESSAGE.match(text, *block.span(1))):
        return TextSpan(result, *match.span(1))
    return _find_error_in_record(result) if text.startswith("{") and len(text) <= MAX_ERROR_RECORD_LENGTH else None


def _find_error_in_record(result: EvidenceSource) -> TextSpan | None:
    """Find an error in a JSON result's top-level fields. A nested error describes the retrieved data, not the call."""
    text = result.text
    has_failed = _FAILURE_RECORD.fullmatch(text)
    may_have_failed = has_failed or re.search("(?i)error|exception", text) or _ERROR_STATUS_FIELD.search(text)
    if not (may_have_failed and result.outline.roots):
        return None
    record = result.outline.roots[0]
    non_empty_fields = (
        field for field in record.children if text[field.start : field.end].lower() not in _EMPTY_VALUES
    )
    error_fields = [field for field in non_empty_fields if _ERROR_FIELD.fullmatch(field.key)]
    key_offsets = (max(0, text.rfind(field.key, 0, field.start) - 1) for field in record.children)
    if not (has_failed or error_fields or any(_ERROR_STATUS_FIELD.match(text, offset) for offset in key_offsets)):
        return None
    message_fields = [field for field in error_fields if text[field.start] in "\"'"]
    message_fields += [node for node in record.iter_subtree() if node.key in ("message", "reason", "detail")]
    if message_fields and message_fields[0].end - message_fields[0].start > len('""'):
        return TextSpan(result, message_fields[0].start + 1, message_fields[0].end - 1)
    return _build_full_span(result)
