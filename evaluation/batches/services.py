"""Store cases and batches. Writes are idempotent, and create a version only if content changed."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from conversations.db.transactions import open_write_transaction
from conversations.exceptions import InvalidInputError
from conversations.models import Agent, Conversation
from evaluation.authoring.fields import ensure_optional_agent, reject_duplicates
from evaluation.authoring.staging import run_staged_write
from evaluation.authoring.versions import VersionPlan
from evaluation.batches.schemas import BatchSpec, CaseSpec, ScenarioSpec
from evaluation.batches.staging import StagedBatch, StagedCases, StagedScenarios
from evaluation.criteria.services import save_criterion
from evaluation.models import Batch, BatchKind, Case, Criterion, Scenario, StagedWrite

BATCHES_LOCK_NAME = "batches"


def save_batch(spec: BatchSpec) -> Batch:
    """Save `spec` with its scenarios, cases and criteria, which all become visible at once."""
    agent = ensure_optional_agent(spec.agent)
    draft = Batch(agent=agent, slug=spec.slug, title=spec.title, purpose=spec.purpose, kind=spec.kind)

    def stage_batch(write: StagedWrite) -> Callable[[], Batch]:
        cases = StagedCases(write, agent, spec.slug, spec.cases, scenario_specs=spec.scenarios)
        criterion_drafts = [criterion.build_criterion(agent, spec.slug) for criterion in spec.criteria]
        criterion_plan = VersionPlan(Criterion.objects.filter(agent=agent, batch_slug=spec.slug), criterion_drafts)
        batch = StagedBatch(write, draft, cases.ids, criterion_plan.list_ids())

        def publish_batch() -> Batch:
            cases.publish()
            return batch.publish([save_criterion(item, batch=(agent, spec.slug)).pk for item in spec.criteria])

        return publish_batch

    return run_staged_write(stage_batch, BATCHES_LOCK_NAME)


def save_scenario(spec: ScenarioSpec, agent: Agent | None) -> Scenario:
    run_staged_write(lambda write: StagedScenarios(write, agent, [spec]).publish, BATCHES_LOCK_NAME)
    return Scenario.objects.get(agent=agent, slug=spec.slug)


def save_batch_version(draft: Batch, cases: Sequence[Case], criteria: Iterable[Criterion] = ()) -> Batch:
    """Return the version of the batch `draft` with exactly `cases`, in order, creating it if needed."""
    reject_duplicates("case", (case.slug for case in cases))
    return _store_batch_version(draft, [case.pk for case in cases], criteria)


def revise_case(case: Case, spec: CaseSpec) -> Case:
    """Create a new version of `case`, and of each current batch that contains it.

    Existing runs keep the versions that they used.
    """
    with open_write_transaction(BATCHES_LOCK_NAME):
        revised_case = _store_case(spec.model_copy(update={"id": case.slug}), case.agent, case.batch_slug, case.source)
        case_versions = Case.objects.filter(agent=case.agent, batch_slug=case.batch_slug, slug=case.slug)
        for batch in Batch.objects.filter(current=True, cases__in=case_versions):
            _put_batch_case(batch, revised_case)
        return revised_case


def add_case(
    spec: CaseSpec,
    agent: Agent | None,
    batch_slug: str,
    *,
    kind: str = BatchKind.FEEDBACK_REPLAY,
    source: Conversation | None = None,
) -> Case:
    """Append a case to a batch, or replace the case with the same ID. `kind` applies only to a new batch."""
    with open_write_transaction(BATCHES_LOCK_NAME):
        case = _store_case(spec, agent, batch_slug, source)
        if batch := Batch.objects.filter(agent=agent, slug=batch_slug, current=True).first():
            _put_batch_case(batch, case)
        else:
            save_batch_version(Batch(agent=agent, slug=batch_slug, kind=kind), [case])
        return case


def save_scenario_batch(scenario: Scenario) -> Batch:
    """Save a diagnostic batch of the current cases of `scenario`, so that it can be run separately."""
    cases_by_slug = {case.slug: case for case in scenario.cases.filter(current=True, erased=False).order_by("pk")}
    if not cases_by_slug:
        raise InvalidInputError(f"the scenario {scenario.slug!r} has no cases")
    draft = Batch(agent=scenario.agent, slug=f"scenario-{scenario.pk}", title=str(scenario), purpose=scenario.need)
    return save_batch_version(draft, list(cases_by_slug.values()))


def remove_cases(batch: Batch, case_ids: Collection[int]) -> Batch:
    with open_write_transaction(BATCHES_LOCK_NAME):
        member_ids = batch.get_ordered_cases().values_list("pk", flat=True)
        return _replace_batch_cases(batch, [pk for pk in member_ids if pk not in case_ids])


def erase_replay_cases(conversation_ids: Sequence[int]) -> list[int]:
    """Clear the cases copied from `conversation_ids`, and return the IDs of conversations that replayed them."""
    with open_write_transaction(BATCHES_LOCK_NAME):
        replay_cases = Case.objects.filter(source__in=conversation_ids)
        replay_conversation_ids = list(
            Conversation.objects.filter(attempt__case__in=replay_cases).values_list("pk", flat=True)
        )
        batches = list(Batch.objects.filter(current=True, cases__in=replay_cases).distinct())
        replay_cases.update(turns=[], expected="", checks=[], erased=True)
        for batch in batches:
            _replace_batch_cases(
                batch, list(batch.get_ordered_cases().filter(erased=False).values_list("pk", flat=True))
            )
        return replay_conversation_ids


def _store_case(spec: CaseSpec, agent: Agent | None, batch_slug: str, source: Conversation | None) -> Case:
    run_staged_write(
        lambda write: StagedCases(write, agent, batch_slug, [spec], source=source).publish, BATCHES_LOCK_NAME
    )
    return Case.objects.get(agent=agent, batch_slug=batch_slug, slug=spec.id, current=True)


def _store_batch_version(draft: Batch, case_ids: list[int], criteria: Iterable[Criterion]) -> Batch:
    criterion_ids = [criterion.pk for criterion in criteria]
    return run_staged_write(
        lambda write: partial(StagedBatch(write, draft, case_ids, criterion_ids).publish, criterion_ids),
        BATCHES_LOCK_NAME,
    )


def _put_batch_case(batch: Batch, case: Case) -> Batch:
    """Replace the member of `batch` that has the slug of `case`, or else append `case`."""
    ids_by_slug = dict(batch.get_ordered_cases().values_list("slug", "pk")) | {case.slug: case.pk}
    return _replace_batch_cases(batch, list(ids_by_slug.values()))


def _replace_batch_cases(batch: Batch, case_ids: list[int]) -> Batch:
    draft = Batch(agent=batch.agent, slug=batch.slug, title=batch.title, purpose=batch.purpose, kind=batch.kind)
    return _store_batch_version(draft, case_ids, batch.criteria.all())
