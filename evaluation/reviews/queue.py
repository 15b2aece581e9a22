"""Build the review queue, grouped by failure family."""

from collections import Counter

from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce
from pydantic import Field

from conversations.db.indexes import build_or_filter
from evaluation.models import FLAGGED_SIGNALS, Review, Signal, Snapshot
from evaluation.schemas import OutputSchema

MAX_SNAPSHOTS_PER_SIGNAL = 1_000


def _build_unreviewed_filter(family: Combinable) -> Q:
    """Match conversations with no review for `family`, so that one is queued again when its family changes."""
    return ~Q(Exists(Review.objects.filter(conversation=OuterRef("pk"), family=family)))


IS_UNREVIEWED = _build_unreviewed_filter(Coalesce(OuterRef("snapshot__family"), Value("")))
NEEDS_REVIEW = build_or_filter("snapshot__signal", FLAGGED_SIGNALS) & IS_UNREVIEWED


class Family(OutputSchema):
    agent: str
    family: str
    signal: Signal
    conversations: int
    newest_id: str
    example: str = Field(description="The reason that the newest conversation was flagged.")


class Queue(OutputSchema):
    families: list[Family]
    is_cut: bool = Field(description=f"Only the newest {MAX_SNAPSHOTS_PER_SIGNAL:,} of each signal are counted.")

    @property
    def conversation_count(self) -> int:
        return sum(family.conversations for family in self.families)


def format_label(name: str) -> str:
    """Format a family or dimension `name` for display: `case-fit/wrong_arguments` becomes "wrong arguments"."""
    return name.removeprefix("case-fit/").replace("_", " ").replace("-", " ")


def load_review_queue(snapshots: QuerySet[Snapshot], limit_per_signal: int = MAX_SNAPSHOTS_PER_SIGNAL) -> Queue:
    """Group the newest `limit_per_signal` unreviewed `snapshots` of each flagged signal by agent and family."""
    unreviewed = snapshots.filter(_build_unreviewed_filter(OuterRef("family"))).order_by("-pk")
    # Each family's conversation count, keyed by the ID of its newest conversation.
    counts_by_newest_id, is_truncated = Counter[int](), False
    for signal in FLAGGED_SIGNALS:
        rows = unreviewed.filter(signal=signal).values_list("pk", "agent", "family")[:limit_per_signal]
        newest_ids_by_family: dict[tuple[int, str], int] = {}
        counts_by_newest_id.update(newest_ids_by_family.setdefault((agent, family), pk) for pk, agent, family in rows)
        is_truncated |= len(rows) == limit_per_signal
    examples = Snapshot.objects.filter(pk__in=counts_by_newest_id).order_by("-pk")
    families = [
        Family(
            agent=agent,
            family=name,
            signal=Signal(signal),
            conversations=counts_by_newest_id[pk],
            newest_id=str(pk),
            example=reason,
        )
        for pk, agent, name, signal, reason in examples.values_list("pk", "agent__slug", "family", "signal", "reason")
    ]
    families.sort(key=lambda family: (family.signal != Signal.FAILURE, -family.conversations))
    return Queue(families=families, is_cut=is_truncated)
