"""Give checks the receipts and findings of stored Whys, so that judging repeats neither analysis nor model call."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import prefetch_related_objects

from conversations.db.batching import iter_batches
from conversations.models import Message
from evaluation.checks.dialogue import CodeAnalysis, Dialogue, ModelReview
from evaluation.models import Criterion
from rationale.eligibility import HAS_TRACE, IS_LIVE, select_eligible_replies
from rationale.explainers.factory import create_explainer
from rationale.explainers.rules import KeylessExplainer
from rationale.schemas import RefusalKind, ValueStatus
from rationale.selectors import Why, load_whys


@dataclass(frozen=True)
class StoredWhys:
    """The Whys of some replies by message ID, and the IDs of those that still wait for the model explainer."""

    whys_by_message_id: dict[int, Why]
    unreviewed_message_ids: set[int]

    def attach(self, dialogue: Dialogue, rows: Iterable[Message], *, reuse_since: datetime | None) -> None:
        """Add the model's findings on `rows` to `dialogue`, and code's analysis from Whys as new as `reuse_since`.

        If `reuse_since` is None, `dialogue` analyzes every reply again.
        """
        for row in rows:
            if row.pk in self.unreviewed_message_ids:
                dialogue.unreviewed_reply_ids.add(row.external_id)
            if (why := self.whys_by_message_id.get(row.pk)) is None:
                continue
            if why.model and why.model != KeylessExplainer.name:
                dialogue.model_reviews[row.external_id] = ModelReview(
                    model=why.model,
                    findings=[finding for finding in why.findings if finding.found_by == "model"],
                    computed_spans={
                        (line.start, line.end) for line in why.receipt if line.status == ValueStatus.COMPUTED
                    },
                    lacks_evidence=why.kind == RefusalKind.EVIDENCE_MISSING,
                )
            if reuse_since and why.at and why.at >= reuse_since:
                code_findings = [finding for finding in why.findings if finding.found_by == "code"]
                dialogue.analyses[row.external_id] = CodeAnalysis(why.receipt, code_findings)


def load_stored_whys(rows: Sequence[Message]) -> StoredWhys:
    explained_rows = [row for row in rows if row.rationale_at]
    prefetch_related_objects(explained_rows, "grounding")
    unreviewed_ids: set[int] = set()
    if create_explainer().is_paid:
        for message_ids in iter_batches(row.pk for row in rows if row.trace_id and not row.rationale_at):
            live_replies = select_eligible_replies().filter(IS_LIVE, HAS_TRACE, pk__in=message_ids)
            unreviewed_ids.update(live_replies.values_list("pk", flat=True))
    return StoredWhys(load_whys([row for row in explained_rows if hasattr(row, "grounding")]), unreviewed_ids)


def get_reuse_time(criteria: Collection[Criterion]) -> datetime | None:
    """Return the time from which a stored Why serves `criteria`, or None if none of them reads findings.

    A Why that is older than a criterion may come from a release that lacked the criterion's detector.
    """
    return max((criterion.created_at for criterion in criteria if criterion.reads_findings), default=None)
