"""Import conversations from Compass's own export format."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any

from django.db.models import prefetch_related_objects
from pydantic import ConfigDict, Field

from conversations import schemas
from conversations.db.batching import iter_batches
from conversations.db.transactions import open_write_transaction
from conversations.encoding.text import Sanitized
from conversations.exceptions import InvalidInputError
from conversations.ingestion.admission import build_redactor
from conversations.ingestion.file_import import ImportFormat
from conversations.ingestion.service import record_turns
from conversations.ingestion.writer import IngestionResult, RecordedTurn
from conversations.models import Agent, Conversation, Origin, Trace
from conversations.privacy.attribution import GAP_TRACE_PREFIXES
from conversations.schemas import ExternalId, ShortText, TokenCount, Turn, UtcDatetime
from conversations.storage.versioning import VERSION_KEY, UnsupportedVersionError
from evaluation.casefiles.exporter import EXPORT_FORMAT
from evaluation.casefiles.judgment_importer import ExportedJudgment, RestoredConversation, restore_judgments
from rationale.selectors import Why
from rationale.writer import RationaleUpdate, save_rationales

CONVERSATIONS_PER_TRANSACTION = 25


class _Why(Why):
    at: UtcDatetime | None = None
    input_tokens: TokenCount = 0
    output_tokens: TokenCount = 0
    cost: float = Field(0, ge=0, allow_inf_nan=False)


class _Message(schemas.Message):
    model_config = ConfigDict(extra="ignore")

    id: str = ""
    end_user: ShortText = ""
    why: Annotated[_Why | None, Sanitized] = None


class _Trace(schemas.Trace):
    model_config = ConfigDict(extra="ignore")

    end_user: ShortText = ""
    started_at: UtcDatetime | None = None


class ExportedConversation(ExportedJudgment):
    agent: str
    external_id: ExternalId
    origin: Origin = Origin.IMPORTED
    is_test: bool = False
    end_user: ShortText = ""
    started_at: UtcDatetime | None = None
    last_active_at: UtcDatetime | None = None
    messages: list[_Message]
    traces: list[_Trace]

    def iter_turns(self) -> Iterator[Turn]:
        common_fields = self.model_dump(include={"agent", "is_test"}) | {"conversation": self.external_id}
        # A turn that names nobody stays unnamed, unless no turn before it names anyone.
        default_end_user = self.end_user
        for end_user, messages in groupby(self.messages, attrgetter("end_user")):
            for chunk in iter_batches(messages, schemas.MAX_MESSAGES_PER_TURN):
                yield Turn(
                    **common_fields,
                    end_user=end_user or default_end_user,
                    messages=[_to_input_schema(schemas.Message, message) for message in chunk],
                )
            default_end_user = ""
        end_users = {message.end_user for message in self.messages} | {trace.end_user for trace in self.traces}
        has_one_end_user = end_users <= {"", self.end_user}
        for trace in self.traces:
            is_placeholder = trace.trace_id.startswith(GAP_TRACE_PREFIXES)
            end_user = trace.end_user or (self.end_user if has_one_end_user and not is_placeholder else "")
            yield Turn(**common_fields, end_user=end_user, trace=_to_input_schema(schemas.Trace, trace))


def _to_input_schema(schema: type[schemas.InputSchema], exported: schemas.InputSchema) -> Any:
    """Copy `exported` into `schema` without the export-only fields. It was validated when it was parsed."""
    return schema.model_construct(**{name: getattr(exported, name) for name in schema.model_fields})


def _is_export(record: dict[str, Any]) -> bool:
    # A later version may have other keys, and must not be mistaken for a chat transcript.
    return {"external_id", "messages", "traces"} <= record.keys() or {VERSION_KEY, "external_id"} <= record.keys()


def _parse_record(record: dict[str, Any], agent_slug: str) -> list[ExportedConversation]:
    try:
        record = EXPORT_FORMAT.upgrade_document(record)
    except UnsupportedVersionError as error:
        raise InvalidInputError(str(error)) from None
    exported = ExportedConversation.model_validate({**record, "agent": agent_slug})
    if (existing_agent := Agent.objects.filter(slug=agent_slug).first()) and existing_agent.redact:
        content = exported.model_dump(exclude={"external_id"})
        if build_redactor(existing_agent).redact_value(content) != content:
            raise InvalidInputError(
                f"{agent_slug} redacts what this conversation holds, and its Whys and verdicts would still quote it"
            )
    return [exported] if exported.messages or exported.traces else []


def restore_conversations(exports: list[ExportedConversation]) -> IngestionResult:
    """Record the turns as an import, then restore what ingestion omits: timestamps, origin, Whys and judgments."""
    total = IngestionResult()
    with open_write_transaction():
        for group in _split_at_duplicates(exports):
            ingestion = _restore_group(group)
            total.conversation_count += ingestion.conversation_count
            total.message_count += ingestion.message_count
            total.trace_count += ingestion.trace_count
            total.erased_turn_count += ingestion.erased_turn_count
    return total


def _split_at_duplicates(exports: list[ExportedConversation]) -> Iterator[list[ExportedConversation]]:
    """Start a new group at each repeated `external_id`, so that the earlier record is stored before the later one."""
    group: dict[str, ExportedConversation] = {}
    for exported in exports:
        if exported.external_id in group:
            yield list(group.values())
            group = {}
        group[exported.external_id] = exported
    yield list(group.values())


def _restore_group(exports: list[ExportedConversation]) -> IngestionResult:
    """Restore `exports`. One that holds an erased turn loses its Whys and judgments, which may quote that turn."""
    if not exports:
        return IngestionResult()
    existing_conversations = Conversation.objects.filter(
        agent__slug=exports[0].agent, external_id__in=[exported.external_id for exported in exports]
    )
    existing_external_ids = set(existing_conversations.values_list("external_id", flat=True))
    turns = [turn for exported in exports for turn in exported.iter_turns()]
    ingestion = record_turns(turns, origin=Origin.IMPORTED)
    pairs = list(zip(turns, ingestion.turns, strict=True))
    erased_external_ids = {turn.conversation for turn, recorded_turn in pairs if recorded_turn.dropped}
    _restore_metadata(
        [exported for exported in exports if exported.external_id not in erased_external_ids],
        [recorded_turn for turn, recorded_turn in pairs if turn.conversation not in erased_external_ids],
        existing_external_ids,
    )
    return ingestion


def _restore_metadata(
    exports: list[ExportedConversation], turns: list[RecordedTurn], existing_external_ids: set[str]
) -> None:
    conversations_by_external_id = {turn.conversation.external_id: turn.conversation for turn in turns}
    prefetch_related_objects(list(conversations_by_external_id.values()), "agent")
    stored_messages = {
        (stored_message.conversation_id, stored_message.external_id): stored_message
        for turn in turns
        for stored_message in turn.messages
    }
    pairs = [(conversations_by_external_id[exported.external_id], exported) for exported in exports]
    _restore_times_and_origin([pair for pair in pairs if pair[0].external_id not in existing_external_ids])

    rationale_updates, judgments = [], []
    for conversation, exported in pairs:
        steps_by_trace_id, message_ids = {trace.trace_id: trace.steps for trace in exported.traces}, {}
        for message in exported.messages:
            stored_message = stored_messages[conversation.pk, message.external_id]
            message_ids[message.id] = stored_message.pk
            if (why := message.why) and why.at and stored_message.rationale_at is None:
                rationale_updates.append(
                    RationaleUpdate(
                        stored_message, why.to_outcome(), steps_by_trace_id.get(message.trace_id or "", ()), why.at
                    )
                )
        judgments.append(RestoredConversation(conversation, exported, message_ids))
    if rationale_updates:
        save_rationales(conversations_by_external_id.values(), rationale_updates)
    restore_judgments(judgments)


def _restore_times_and_origin(new_pairs: list[tuple[Conversation, ExportedConversation]]) -> None:
    conversations = [conversation for conversation, _ in new_pairs]
    for conversation, exported in new_pairs:
        conversation.origin = exported.origin
        conversation.started_at = exported.started_at or conversation.started_at
        conversation.last_active_at = exported.last_active_at or conversation.last_active_at
    # An upsert is several times faster than `bulk_update`.
    Conversation.objects.bulk_create(
        conversations,
        update_conflicts=True,
        unique_fields=["pk"],
        update_fields=["origin", "started_at", "last_active_at"],
    )

    start_times_by_trace_id = {
        trace.trace_id: trace.started_at for _, exported in new_pairs for trace in exported.traces
    }
    stored_traces = Trace.objects.filter(conversation__in=conversations).values_list("pk", "trace_id", "started_at")
    changed_traces = [
        Trace(pk=pk, started_at=exported_start)
        for pk, trace_id, stored_start in stored_traces
        if (exported_start := start_times_by_trace_id.get(trace_id)) and exported_start != stored_start
    ]
    Trace.objects.bulk_update(changed_traces, ["started_at"], batch_size=200)


FORMAT = ImportFormat(
    "Compass's own export",
    _is_export,
    _parse_record,
    restore_conversations,
    max_batch_values=CONVERSATIONS_PER_TRANSACTION,
)
