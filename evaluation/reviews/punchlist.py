"""Update and serialize punchlist items, with the results of their cases in later runs."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, NamedTuple

from django.db.models import Count, Max, TextChoices
from pydantic import Field

from conversations.db.transactions import open_write_transaction
from conversations.schemas import InputSchema
from evaluation.checks.results import Result
from evaluation.models import Attempt, Case, Classification, ItemStatus, PunchlistItem, Review, RunStatus
from evaluation.reviews.fields import ItemTitle, PersonName
from evaluation.schemas import OutputSchema

_CASE_KEY_FIELDS = ("case__agent", "case__batch_slug", "case__slug")


class CaseKey(NamedTuple):
    """The identity of a case across its versions."""

    agent_id: int | None
    batch_slug: str
    slug: str


class Retest(TextChoices):
    NO_CASE = "no_case", "No case to run"
    NOT_RUN = "not_run", "Not run since"
    FAILING = "failing", "Still fails"
    PASSING = "passing", "Passes now"


class CaseRetest(OutputSchema):
    """A case's results in the latest finished run since it failed."""

    case: str
    batch: str
    run_id: str | None = None
    build: str = ""
    attempts: int = 0
    passed: int = 0
    failed: int = 0


class ItemView(OutputSchema):
    id: str
    agent: str
    title: str
    classification: Classification
    owner: str
    status: ItemStatus
    created_at: datetime
    conversations: int
    retest: Retest = Field(description="`passing` only if every attempt at each of the item's cases passed.")
    cases: list[CaseRetest]


class ItemChange(InputSchema):
    title: Annotated[ItemTitle, Field(min_length=1)] | None = None
    owner: PersonName | None = None
    status: ItemStatus | None = None


def update_punchlist_item(item: PunchlistItem, change: ItemChange) -> PunchlistItem:
    with open_write_transaction("reviews"):
        PunchlistItem.objects.filter(pk=item.pk).update(**change.model_dump(exclude_none=True))
    item.refresh_from_db()
    return item


def serialize_punchlist_items(items: Sequence[PunchlistItem]) -> list[ItemView]:
    """Serialize `items` in a constant number of queries. Load them with `select_related("agent")`."""
    if not items:
        return []
    reviews = Review.objects.filter(item__in=items, current=True)
    review_counts = dict(reviews.values_list("item").annotate(Count("pk")))
    failed_runs_by_item = _load_last_failed_runs(items)
    latest_retests = _load_latest_retests({case_key for cases in failed_runs_by_item.values() for case_key in cases})
    item_views = []
    for item in items:
        cases = []
        for case_key, failed_run_id in failed_runs_by_item[item.pk].items():
            result = latest_retests.get((item.agent_id, case_key))
            if result is None or int(result.run_id or 0) <= failed_run_id:
                result = CaseRetest(batch=case_key.batch_slug, case=case_key.slug)
            cases.append(result)
        computed_fields = {
            "conversations": review_counts.get(item.pk, 0),
            "retest": _calculate_retest_status(cases),
            "cases": cases,
        }
        item_views.append(ItemView.from_row(item, **computed_fields, agent=item.agent.slug))
    return item_views


def _load_last_failed_runs(items: Sequence[PunchlistItem]) -> dict[int, dict[CaseKey, int]]:
    """Map each item ID to its cases, and each case to the ID of the last run in which it was reviewed as failing.

    A case that replays one of the item's conversations, and has no such run, maps to 0.
    """
    failed_runs_by_item: dict[int, dict[CaseKey, int]] = defaultdict(dict)
    replay_cases = Case.objects.filter(source__reviews__item__in=items, source__reviews__current=True)
    for item_id, agent_id, batch_slug, slug in replay_cases.values_list(
        "source__reviews__item", "agent", "batch_slug", "slug"
    ):
        failed_runs_by_item[item_id][CaseKey(agent_id, batch_slug, slug)] = 0
    attempts = Attempt.objects.filter(conversation__reviews__item__in=items, conversation__reviews__current=True)
    latest_failures = attempts.values_list("conversation__reviews__item", *_CASE_KEY_FIELDS).annotate(Max("run"))
    for item_id, *key_fields, run_id in latest_failures.order_by("case__slug"):
        failed_runs_by_item[item_id][CaseKey(*key_fields)] = run_id
    return failed_runs_by_item


def _load_latest_retests(case_keys: set[CaseKey]) -> dict[tuple[int, CaseKey], CaseRetest]:
    """Return each case's results in its latest finished run, keyed by the run's agent ID and the case."""
    slugs, batch_slugs = {case_key.slug for case_key in case_keys}, {case_key.batch_slug for case_key in case_keys}
    case_versions = Case.objects.filter(slug__in=slugs, batch_slug__in=batch_slugs)
    attempts = Attempt.objects.filter(case__in=case_versions, run__status=RunStatus.FINISHED)
    latest_runs = attempts.values_list("run__agent", *_CASE_KEY_FIELDS).annotate(Max("run"))
    latest_run_ids = {(agent_id, CaseKey(*key_fields)): run_id for agent_id, *key_fields, run_id in latest_runs}

    results: dict[tuple[int, CaseKey], CaseRetest] = {}
    rows = attempts.filter(run__in=set(latest_run_ids.values()))
    for run_id, build, outcome, agent_id, *key_fields in rows.values_list(
        "run", "run__build", "outcome", "run__agent", *_CASE_KEY_FIELDS
    ):
        case_key = CaseKey(*key_fields)
        if latest_run_ids.get(key := (agent_id, case_key)) != run_id:
            continue
        if key not in results:
            results[key] = CaseRetest(batch=case_key.batch_slug, case=case_key.slug, run_id=str(run_id), build=build)
        results[key].attempts += 1
        results[key].passed += outcome == Result.PASS
        results[key].failed += outcome == Result.FAIL
    return results


def _calculate_retest_status(cases: Sequence[CaseRetest]) -> Retest:
    if any(case.failed for case in cases):
        return Retest.FAILING
    if not cases:
        return Retest.NO_CASE
    return Retest.PASSING if all(0 < case.passed == case.attempts for case in cases) else Retest.NOT_RUN
