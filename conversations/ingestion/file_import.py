"""File import. Each record's format is detected from its content, and nothing is stored until all files validate."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone
from pydantic import TypeAdapter

from conversations.db.batching import iter_write_batches
from conversations.exceptions import ConflictError, InvalidInputError, add_error_context, extend_location
from conversations.ingestion.erased_input import ERASED_INPUT_MESSAGE
from conversations.ingestion.service import record_turns
from conversations.ingestion.span_merge import TOO_MANY_SPANS_MESSAGE
from conversations.ingestion.spans import complete_traces, record_spans
from conversations.ingestion.writer import IngestionResult
from conversations.models import Agent, Conversation, Origin, WaitingSpans
from conversations.parsers.chat_logs.collector import RecordCollector
from conversations.parsers.chat_logs.columns import LogOptions
from conversations.parsers.chat_logs.log import ChatLog, LogConversation
from conversations.parsers.chat_logs.rows import COLUMNS_HINT, iter_table_rows
from conversations.parsers.exports.langfuse import is_langfuse, read_langfuse
from conversations.parsers.exports.langsmith import is_langsmith, merge_run_operations, read_langsmith
from conversations.parsers.exports.phoenix import is_phoenix, read_phoenix
from conversations.parsers.exports.spans import is_export_header
from conversations.parsers.exports.tau2 import read_tau2
from conversations.parsers.files import is_json_file, iter_json_records
from conversations.parsers.json_values import find_object_list_key, get_items
from conversations.parsers.otlp.decode import decode_json, is_otlp
from conversations.parsers.otlp.spans import Span
from conversations.parsers.sources import iter_sources, translate_read_errors
from conversations.parsers.transcripts import find_transcript, read_tau_bench, read_transcript
from conversations.privacy.erased_ids import ErasedKey, find_erased_keys
from conversations.schemas import AgentSlug, Turn

# About 0.1 seconds of writing, which is how long a server that shares the SQLite file may be blocked.
MAX_BATCH_VALUES = 500
MAX_BATCH_BYTES = 2**22
MAX_REPORTED_TRACE_IDS = 10

ProgressReporterFactory = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]


def _store_turns(turns: list[Turn]) -> IngestionResult:
    return record_turns(turns, origin=Origin.IMPORTED)


@dataclass(frozen=True)
class ImportFormat:
    """A file format that `import_files` can detect and store.

    `parse_record` validates one record for an agent slug and returns picklable values. `store_values` receives those
    values in batches.
    """

    name: str
    matches_record: Callable[[dict[str, Any]], bool]
    parse_record: Callable[[dict[str, Any], str], list[Any]]
    store_values: Callable[[list[Any]], IngestionResult] = _store_turns
    # Lower this for a format whose values are larger than a turn.
    max_batch_values: int = MAX_BATCH_VALUES


def _parse_otlp(record: dict[str, Any], agent: str) -> list[tuple[str, Span]]:
    decoded = decode_json(record)
    if decoded.rejections:
        raise InvalidInputError(decoded.rejections[0])
    return [(agent, span) for span in decoded.spans]


def _store_spans(spans: list[tuple[str, Span]]) -> IngestionResult:
    return record_spans(spans, origin=Origin.IMPORTED)


def _build_export_format(
    name: str, matches_record: Callable[[dict[str, Any]], bool], read_spans: Callable[[dict[str, Any]], list[Span]]
) -> ImportFormat:
    return ImportFormat(
        name, matches_record, lambda record, agent: [(agent, span) for span in read_spans(record)], _store_spans
    )


def _parse_turn(record: dict[str, Any], agent: str) -> list[Turn]:
    return [Turn.model_validate({**record, "agent": agent})]


def _is_turn(record: dict[str, Any]) -> bool:
    if not isinstance(record.get("conversation"), str | int):
        return False
    if "trace" in record or ("messages" in record and "agent" in record):
        return True
    # A transcript may also call its ID `conversation`, but its messages have no `external_id`.
    messages = get_items(record, "messages")
    return any(isinstance(message, dict) and "external_id" in message for message in messages)


TRANSCRIPT_FORMAT = ImportFormat("transcripts", lambda record: find_transcript(record) is not None, read_transcript)

# A record is parsed by the first format that matches it.
IMPORT_FORMATS = [
    ImportFormat("OTLP JSON", is_otlp, _parse_otlp, _store_spans),
    _build_export_format("Langfuse exports", is_langfuse, read_langfuse),
    _build_export_format("LangSmith runs", is_langsmith, read_langsmith),
    _build_export_format("Phoenix spans", is_phoenix, read_phoenix),
    ImportFormat("tau2-bench results", lambda record: "simulations" in record, read_tau2),
    ImportFormat("tau-bench results", lambda record: "traj" in record, read_tau_bench),
    ImportFormat("turns as the API takes them", _is_turn, _parse_turn),
    TRANSCRIPT_FORMAT,
]


def register_format(new_format: ImportFormat) -> None:
    """Register `new_format` ahead of the built-in formats. Higher apps call this from `AppConfig.ready()`."""
    if any(import_format.name == new_format.name for import_format in IMPORT_FORMATS):
        raise ImproperlyConfigured(f"The format {new_format.name!r} is already registered.")
    IMPORT_FORMATS.insert(0, new_format)


@dataclass
class FileImportResult:
    """The numbers of rows that an import created, and notes about skipped input."""

    conversation_count: int = 0
    message_count: int = 0
    trace_count: int = 0
    notes: list[str] = field(default_factory=list)

    def add_result(self, ingestion_result: IngestionResult) -> None:
        self.conversation_count += ingestion_result.conversation_count
        self.message_count += ingestion_result.message_count
        self.trace_count += ingestion_result.trace_count
        if ingestion_result.rejected_span_count:
            self.notes.append(f"{ingestion_result.rejected_span_count:,} spans were left out: {TOO_MANY_SPANS_MESSAGE}")
        for noun, count in (
            ("turns", ingestion_result.erased_turn_count),
            ("spans", ingestion_result.erased_span_count),
        ):
            if count:
                self.notes.append(f"{count:,} {noun} were dropped: {ERASED_INPUT_MESSAGE}")

    @property
    def counts(self) -> dict[str, int]:
        # A count is negative if late spans merged two stored conversations. Report that as zero new rows.
        counts = {"conversations": self.conversation_count, "messages": self.message_count, "traces": self.trace_count}
        return {name: max(0, count) for name, count in counts.items()}

    def __str__(self) -> str:
        return ", ".join(f"{name} {count:,}" for name, count in self.counts.items())


class _ParsedRecord(NamedTuple):
    path: Path
    location: str
    # An index into `IMPORT_FORMATS`.
    format_index: int
    values: list[Any]


def import_files(
    paths: Iterable[Path],
    agent: str,
    progress: ProgressReporterFactory | None = None,
    options: LogOptions | None = None,
) -> FileImportResult:
    """Validate all records in `paths`, spooling them to a temporary file, and then store them for `agent`."""
    progress = progress or (lambda label, total: nullcontext(lambda amount: None))
    with add_error_context("agent"):
        TypeAdapter(AgentSlug).validate_python(agent)
    import_result, record_count, started_at = FileImportResult(), 0, timezone.now()
    with TemporaryFile(dir=settings.COMPASS_HOME) as spool_file:
        with progress("Records read", None) as advance:
            for path in paths:
                for record in _FileParser(path, agent, options or LogOptions(), import_result.notes).iter_records():
                    pickle.dump(record, spool_file)
                    record_count += 1
                    advance(1)
        spool_file.seek(0)
        with progress("Records stored", record_count) as advance:
            for batch in _iter_record_batches(spool_file, record_count):
                _store_batch(batch, import_result)
                advance(len(batch))
    _complete_imported_traces(agent, started_at, import_result)
    return import_result


def _find_format(record: dict[str, Any]) -> ImportFormat | None:
    return next((candidate for candidate in IMPORT_FORMATS if candidate.matches_record(record)), None)


@dataclass
class _FileParser:
    path: Path
    agent: str
    options: LogOptions
    notes: list[str]
    # The name of the file being read, if `path` is a zip archive.
    member: str = ""

    def iter_records(self) -> Iterator[_ParsedRecord]:
        with add_error_context(str(self.path)):
            for member, file in iter_sources(self.path, self._add_note):
                self.member = member
                with add_error_context(self.member), translate_read_errors():
                    yield from self._parse_json(file) if is_json_file(file) else self._parse_tables(file)

    def _parse_tables(self, file: IO[bytes]) -> Iterator[_ParsedRecord]:
        table_count = 0
        for rows in iter_table_rows(file, self.options, self._add_note):
            table_count += 1
            with closing(ChatLog(self.options, settings.COMPASS_HOME, self._add_note)) as log:
                for location, row in rows:
                    if not is_export_header(row):
                        log.add_row(location, row)
                    elif import_format := _find_format(row):
                        yield self._parse_as_format(location, row, import_format)
                    else:
                        raise InvalidInputError(
                            f"{location}: this row of a trace export has no known type, or its columns were renamed"
                        )
                yield from map(self._parse_conversation, log.iter_conversations())
        if not table_count:
            raise InvalidInputError(f"not in a known format: found no JSON object and no header row. {COLUMNS_HINT}")

    def _parse_json(self, file: IO[bytes]) -> Iterator[_ParsedRecord]:
        with closing(
            RecordCollector(self.options, settings.COMPASS_HOME, self._add_note, self._is_known_id)
        ) as collector:
            for location, record in merge_run_operations(iter_json_records(file)):
                yield from self._parse_record(location, record, collector)
            yield from map(self._parse_conversation, collector.iter_conversations())

    def _parse_record(
        self, location: str, record: dict[str, Any], collector: RecordCollector, *, may_unwrap: bool = True
    ) -> Iterator[_ParsedRecord]:
        import_format = _find_format(record)
        if import_format in (None, TRANSCRIPT_FORMAT) and collector.add_record(location, record):
            return
        if import_format:
            yield self._parse_as_format(location, record, import_format)
        elif may_unwrap and (key := find_object_list_key(record)):
            # An API's page or a download wraps its records, as in `{"data": [...]}`.
            for index, item in enumerate(record[key]):
                item_location = extend_location(location, f"{key[:60]}[{index}]")
                yield from self._parse_record(item_location, item, collector, may_unwrap=False)
        else:
            format_names = "; ".join(import_format.name for import_format in IMPORT_FORMATS)
            cause = f"an object with the keys {str(list(record)[:8])[:200]}" if record else "no JSON object"
            with add_error_context(location):
                raise InvalidInputError(
                    f"not in a known format: found {cause}. The formats are: {format_names}; chat logs. {COLUMNS_HINT}"
                )

    def _parse_as_format(self, location: str, record: dict[str, Any], import_format: ImportFormat) -> _ParsedRecord:
        with add_error_context(location):
            return self._build_record(location, import_format, import_format.parse_record(record, self.agent))

    def _parse_conversation(self, conversation: LogConversation) -> _ParsedRecord:
        location = f"the conversation at {conversation.location}" if conversation.location else ""
        with add_error_context(location):
            return self._build_record(location, TRANSCRIPT_FORMAT, conversation.build_turns(self.agent))

    def _build_record(self, location: str, import_format: ImportFormat, values: list[Any]) -> _ParsedRecord:
        location = extend_location(self.member, location)
        return _ParsedRecord(self.path, location, IMPORT_FORMATS.index(import_format), values)

    def _add_note(self, note: str) -> None:
        self.notes.append(": ".join(filter(None, [str(self.path), self.member, note])))

    @cached_property
    def _agent_row(self) -> Agent | None:
        return Agent.objects.filter(slug=self.agent).first()

    def _is_known_id(self, external_id: str) -> bool:
        if not (agent := self._agent_row):
            return False
        return Conversation.objects.filter(agent=agent, external_id=external_id).exists() or bool(
            agent.erased_at and find_erased_keys(agent, [ErasedKey("conversation", external_id)])
        )


def _iter_record_batches(spool_file: IO[bytes], record_count: int) -> Iterator[list[_ParsedRecord]]:
    """Read `spool_file` in batches of one format, limited by both value count and byte size."""

    def iter_sized_records() -> Iterator[tuple[_ParsedRecord, int]]:
        for _ in range(record_count):
            offset = spool_file.tell()
            yield pickle.load(spool_file), spool_file.tell() - offset

    def calculate_weight(sized_record: tuple[_ParsedRecord, int]) -> float:
        record, size = sized_record
        return MAX_BATCH_VALUES * max(
            len(record.values) / IMPORT_FORMATS[record.format_index].max_batch_values, size / MAX_BATCH_BYTES
        )

    for _, sized_records in groupby(iter_sized_records(), key=lambda sized_record: sized_record[0].format_index):
        for batch in iter_write_batches(sized_records, MAX_BATCH_VALUES, calculate_weight):
            yield [record for record, _ in batch]


def _store_batch(batch: list[_ParsedRecord], import_result: FileImportResult) -> None:
    """Store `batch`. On a conflict, bisect it, so that the import stops exactly at the conflicting record."""
    try:
        import_result.add_result(
            IMPORT_FORMATS[batch[0].format_index].store_values([value for record in batch for value in record.values])
        )
    except ConflictError as error:
        if len(batch) == 1:
            location = ": ".join(filter(None, [str(batch[0].path), batch[0].location]))
            raise ConflictError(
                f"{location}: {error}. The records before this one are stored (new: {import_result}); "
                "it and those after it are not. Change its id or remove it, and import again: nothing is stored twice."
            ) from None
        _store_batch(batch[: len(batch) // 2], import_result)
        _store_batch(batch[len(batch) // 2 :], import_result)


def _complete_imported_traces(agent: str, started_at: datetime, import_result: FileImportResult) -> None:
    """Build the imported traces that still lack a root span, since no further file can supply one."""
    waiting_spans = WaitingSpans.objects.filter(agent__slug=agent, origin=Origin.IMPORTED, arrived_at__gte=started_at)
    for ingestion_result in complete_traces(waiting_spans):
        import_result.add_result(ingestion_result)
    trace_ids = waiting_spans.order_by("trace_id").values_list("trace_id", flat=True).distinct()
    import_result.notes += (
        f"trace {trace_id}: no conversation in this trace" for trace_id in trace_ids[:MAX_REPORTED_TRACE_IDS]
    )
    if (unreported_count := trace_ids.count() - MAX_REPORTED_TRACE_IDS) > 0:
        import_result.notes.append(f"and no conversation in {unreported_count:,} more traces")
