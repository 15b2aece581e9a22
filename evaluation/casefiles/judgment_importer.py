"""Parse and restore the verdicts, feedback and reviews of an export."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from django.db.models import Q
from django.utils import timezone
from pydantic import AliasPath, ConfigDict, Field, model_validator

from conversations.encoding.text import Sanitized, SanitizedText
from conversations.models import Conversation
from conversations.schemas import InputSchema, UtcDatetime
from evaluation.batches.schemas import ShortName
from evaluation.checks.registry import CheckConfigs, Tag
from evaluation.checks.results import Evaluator, Result
from evaluation.criteria.schemas import CriterionSpec
from evaluation.judging.snapshots import refresh_snapshots
from evaluation.models import (
    Case,
    Classification,
    Criterion,
    Feedback,
    ItemStatus,
    Layer,
    PunchlistItem,
    Review,
    Scenario,
    Signal,
    Snapshot,
    Verdict,
)
from evaluation.reviews.feedback import FeedbackInput
from evaluation.reviews.fields import ItemTitle, NoteText, PersonName

VersionedModelT = TypeVar("VersionedModelT", Case, Criterion)
VersionNumber = Annotated[int, Field(ge=1, lt=2**31)]
Citations = Annotated[list[dict[str, Any]], Sanitized]


class _ExportedRecord(InputSchema):
    model_config = ConfigDict(extra="ignore")


class _TimestampedRecord(_ExportedRecord):
    created_at: UtcDatetime = Field(default_factory=timezone.now)


class _Criterion(_ExportedRecord, CriterionSpec):
    model_config = ConfigDict(extra="ignore")

    version: VersionNumber = 1


class _Case(_ExportedRecord):
    slug: ShortName
    version: VersionNumber = 1
    scenario: ShortName = ""
    dimension: Tag = ""
    turns: list[SanitizedText] = Field(default_factory=list)
    expected: SanitizedText = ""
    checks: CheckConfigs = Field(default_factory=list)
    judge: bool = True


class _CheckResult(_ExportedRecord):
    check: SanitizedText = ""
    result: Result
    reason: SanitizedText = ""
    dimension: SanitizedText = ""
    stage: SanitizedText = ""
    model: SanitizedText = ""
    repaired: bool = False
    evidence: Citations = Field(default_factory=list)


class _Verdict(_TimestampedRecord):
    message_id: str | None = None
    criterion: ShortName
    criterion_version: int | None = None
    layer: Layer
    evaluator: Evaluator
    result: Result
    reason: SanitizedText = ""
    dimension: Annotated[str, Field(max_length=60), Sanitized] = ""
    stage: Annotated[str, Field(max_length=60), Sanitized] = ""
    model: ShortName = ""
    reviewer: PersonName = ""
    evidence: Citations = Field(default_factory=list)
    findings: list[_CheckResult] = Field(default_factory=list)


class _Feedback(_TimestampedRecord, FeedbackInput):
    model_config = ConfigDict(extra="ignore")

    message_id: str | None = None


class _Review(_TimestampedRecord):
    classification: Classification
    note: NoteText = ""
    family: Annotated[str, Field(max_length=120), Sanitized] = ""
    item_id: str | None = None
    reviewer: PersonName = ""
    current: bool = True


class _Item(_TimestampedRecord):
    id: str
    title: ItemTitle
    classification: Classification
    owner: PersonName = ""
    status: ItemStatus = ItemStatus.OPEN


class ExportedJudgment(_ExportedRecord):
    case: _Case | None = Field(None, validation_alias=AliasPath("assignment", "case"))
    signal: Signal | None = None
    criteria: list[_Criterion] = Field(default_factory=list)
    verdicts: list[_Verdict] = Field(default_factory=list)
    feedback: list[_Feedback] = Field(default_factory=list)
    reviews: list[_Review] = Field(default_factory=list)
    punchlist: list[_Item] = Field(default_factory=list)

    @model_validator(mode="after")
    def _validate_criterion_references(self) -> Self:
        criterion_keys = {(criterion.slug, criterion.version) for criterion in self.criteria}
        for verdict in self.verdicts:
            if verdict.criterion_version and (verdict.criterion, verdict.criterion_version) not in criterion_keys:
                raise ValueError(f"a verdict names the criterion {verdict.criterion!r}, which `criteria` lacks")
        return self


class RestoredConversation(NamedTuple):
    conversation: Conversation
    exported: ExportedJudgment
    # Maps each message ID in the export to the ID of the stored message.
    message_ids: Mapping[Any, int]


def restore_judgments(restored: Sequence[RestoredConversation]) -> None:
    """Restore the verdicts, feedback and reviews of one agent's conversations, whose locks the caller holds.

    A conversation that already has rows of one of these models keeps them, and gets none from the export.
    """
    conversations = [entry.conversation for entry in restored]
    ids_with_verdicts, ids_with_feedback, ids_with_reviews, ids_with_snapshot = (
        set(manager.filter(conversation__in=conversations).values_list("conversation", flat=True).distinct())
        for manager in (Verdict.objects, Feedback.objects, Review.objects, Snapshot.objects)
    )
    judged = [entry for entry in restored if entry.exported.verdicts and entry.conversation.pk not in ids_with_verdicts]
    rated = [entry for entry in restored if entry.exported.feedback and entry.conversation.pk not in ids_with_feedback]
    reviewed = [entry for entry in restored if entry.exported.reviews and entry.conversation.pk not in ids_with_reviews]

    criterion_cache: dict[str, Criterion] = {}
    Verdict.objects.bulk_create(verdict for entry in judged for verdict in _build_verdicts(entry, criterion_cache))
    Feedback.objects.bulk_create(feedback for entry in rated for feedback in _build_feedback(entry))
    Review.objects.bulk_create([review for entry in reviewed for review in _build_reviews(entry)])

    watermarks_by_id = {entry.conversation.pk: max(entry.message_ids.values(), default=0) for entry in judged}
    missing_snapshot = [
        entry for entry in restored if entry.exported.signal and entry.conversation.pk not in ids_with_snapshot
    ]
    unjudged_conversations = {
        entry.conversation for entry in rated + missing_snapshot if entry.conversation.pk not in watermarks_by_id
    }
    refresh_snapshots([entry.conversation for entry in judged], judged_through=watermarks_by_id)
    refresh_snapshots(list(unjudged_conversations), judged_through=None)


def _build_verdicts(restored: RestoredConversation, criterion_cache: dict[str, Criterion]) -> list[Verdict]:
    """Build unsaved verdicts. `criterion_cache` saves a query per conversation, since most use the same criteria."""
    conversation, exported, message_ids = restored
    criteria_by_version: dict[Any, Criterion] = {}
    for spec in exported.criteria:
        if (cache_key := spec.model_dump_json()) not in criterion_cache:
            criterion_cache[cache_key] = _get_or_create_version(spec.build_criterion(conversation.agent))
        criteria_by_version[spec.slug, spec.version] = criterion_cache[cache_key]
    case = _get_or_create_version(_build_case(exported.case, conversation)) if exported.case else None

    verdicts_by_subject: dict[Any, Verdict] = {}
    for record in exported.verdicts:
        verdict = Verdict(
            conversation_id=conversation.pk,
            agent_id=conversation.agent_id,
            message_id=message_ids.get(record.message_id),
            criterion=criteria_by_version.get((record.criterion, record.criterion_version)),
            check_name=record.criterion[:60] if record.layer != Layer.CASE_FIT and not record.criterion_version else "",
            case=case if record.layer == Layer.CASE_FIT else None,
            findings=[check_result.model_dump(mode="json", exclude_unset=True) for check_result in record.findings]
            or None,
            **record.model_dump(exclude={"message_id", "criterion", "criterion_version", "findings"}),
        )
        # Keep at most one automated and one human verdict per subject, even if the file was edited.
        verdicts_by_subject.setdefault((verdict.subject_key, verdict.evaluator == Evaluator.HUMAN), verdict)
    return list(verdicts_by_subject.values())


def _build_feedback(restored: RestoredConversation) -> Iterator[Feedback]:
    for record in restored.exported.feedback:
        fields = record.model_dump() | {"message_id": restored.message_ids.get(record.message_id)}
        yield Feedback(conversation=restored.conversation, **fields)


def _build_reviews(restored: RestoredConversation) -> Iterator[Review]:
    conversation, exported, _ = restored
    item_ids: dict[Any, int] = {item.id: _get_or_create_item(item, conversation).pk for item in exported.punchlist}
    for record in exported.reviews:
        yield Review(conversation=conversation, **record.model_dump() | {"item_id": item_ids.get(record.item_id)})


def _build_case(case: _Case, conversation: Conversation) -> Case:
    agent = conversation.agent
    scenario = Scenario.objects.get_or_create(agent=agent, slug=case.scenario)[0] if case.scenario else None
    return Case(agent=agent, scenario=scenario, **case.model_dump(exclude={"scenario"}))


def _get_or_create_version(draft: VersionedModelT) -> VersionedModelT:
    """Return the stored criterion or case with the digest of `draft`, or save `draft` as a non-current version.

    A non-current version is never applied or run.
    """
    draft.digest = draft.calculate_content_digest()
    matches = type(draft).objects.filter(Q(agent=draft.agent) | Q(agent=None), slug=draft.slug, digest=draft.digest)
    if existing_version := matches.order_by("pk").first():
        return existing_version
    draft.current, draft.batch_slug = False, f"restored-{draft.digest[:16]}"
    draft.save()
    return draft


def _get_or_create_item(item: _Item, conversation: Conversation) -> PunchlistItem:
    lookup = {"agent": conversation.agent, "title": item.title, "created_at": item.created_at}
    return PunchlistItem.objects.get_or_create(item.model_dump(exclude={"id"}), **lookup)[0]
