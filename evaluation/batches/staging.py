"""Stage scenarios, cases and batches. Each constructor inserts rows, and `publish` makes them current."""

from collections.abc import Iterable, Sequence
from copy import copy

from django.db.models import OuterRef, Subquery

from conversations.db.batching import iter_batches
from conversations.models import Agent, Conversation
from evaluation.authoring.staging import StaleWriteError, insert_staged_rows
from evaluation.authoring.versions import VersionPlan
from evaluation.batches.schemas import CaseSpec, ScenarioSpec
from evaluation.models import Batch, BatchCase, Case, Scenario, StagedWrite, hash_json


class StagedScenarios:
    """The scenarios in `specs`, and an empty one for each unknown slug of `referenced_slugs`."""

    def __init__(
        self,
        write: StagedWrite,
        agent: Agent | None,
        specs: Sequence[ScenarioSpec],
        referenced_slugs: Iterable[str] = (),
    ) -> None:
        self._staged_rows = Scenario.including_staged.filter(staged_write=write)
        contents_by_slug = {spec.slug: {"title": spec.title, "need": spec.need} for spec in specs}
        slugs = list(dict.fromkeys([*contents_by_slug, *sorted(referenced_slugs)]))
        stored_rows = {
            row.slug: row
            for chunk in iter_batches(slugs)
            for row in Scenario.objects.filter(agent=agent, slug__in=chunk)
        }
        drafts = {}
        for slug in slugs:
            row, content = stored_rows.get(slug), contents_by_slug.get(slug, {})
            if row is None or (content and content != {"title": row.title, "need": row.need}):
                drafts[slug] = Scenario(staged_write=write, agent=agent, slug=slug, **content)
        insert_staged_rows(write, drafts.values())
        self.rows_by_slug = drafts | stored_rows
        self._new_ids = [draft.pk for slug, draft in drafts.items() if slug not in stored_rows]
        self._changed_ids = [stored_rows[slug].pk for slug in drafts if slug in stored_rows]

    def publish(self) -> None:
        # A scenario has no versions, so its stored row takes the content of the staged one, which is then discarded.
        staged_row = self._staged_rows.filter(slug=OuterRef("slug"))
        for pks in iter_batches(self._changed_ids):
            Scenario.objects.filter(pk__in=pks).update(
                title=Subquery(staged_row.values("title")), need=Subquery(staged_row.values("need"))
            )
        for pks in iter_batches(self._new_ids):
            Scenario.including_staged.filter(pk__in=pks).update(staged_write=None)


class StagedCases:
    """The cases in `specs`, with their scenarios. `source` is the conversation that a replay case copies."""

    def __init__(
        self,
        write: StagedWrite,
        agent: Agent | None,
        batch_slug: str,
        specs: Sequence[CaseSpec],
        *,
        scenario_specs: Sequence[ScenarioSpec] = (),
        source: Conversation | None = None,
    ) -> None:
        self._write = write
        self._scenarios = StagedScenarios(write, agent, scenario_specs, {spec.scenario for spec in specs} - {""})
        drafts = [
            Case(
                staged_write=write,
                current=False,
                agent=agent,
                batch_slug=batch_slug,
                slug=spec.id,
                scenario=self._scenarios.rows_by_slug.get(spec.scenario),
                source=source,
                **spec.model_dump(exclude={"id", "scenario"}),
            )
            for spec in specs
        ]
        for draft in drafts:
            draft.digest = draft.calculate_content_digest()
        self._plan = VersionPlan(Case.objects.filter(agent=agent, batch_slug=batch_slug), drafts)
        insert_staged_rows(write, self._plan.changed_drafts)
        self.ids = self._plan.list_ids()

    def publish(self) -> None:
        if self._plan.is_stale():
            raise StaleWriteError
        self._scenarios.publish()
        self._plan.retire_superseded_rows()
        Case.including_staged.filter(staged_write=self._write).update(staged_write=None, current=True)


class StagedBatch:
    """The version of the batch `draft` with `case_ids`. An item of `criterion_ids` is None for an unsaved criterion."""

    def __init__(
        self, write: StagedWrite, draft: Batch, case_ids: list[int], criterion_ids: Sequence[int | None]
    ) -> None:
        self._draft, self._case_ids = copy(draft), case_ids
        self._versions = Batch.objects.filter(agent=draft.agent, slug=draft.slug)
        digest = self._calculate_digest(filter(None, criterion_ids))
        if None in criterion_ids or not self._versions.filter(current=True, digest=digest).exists():
            self._draft.staged_write, self._draft.current = write, False
            insert_staged_rows(write, [self._draft])
            insert_staged_rows(write, (BatchCase(batch_id=self._draft.pk, case_id=pk) for pk in case_ids))

    def publish(self, criterion_ids: Sequence[int]) -> Batch:
        batch = self._draft
        batch.digest = self._calculate_digest(criterion_ids)
        plan = VersionPlan(self._versions, [batch])
        if not plan.changed_drafts:
            return self._versions.get(current=True)
        if batch.pk is None:
            raise StaleWriteError
        plan.retire_superseded_rows()
        batch.staged_write, batch.current = None, True
        batch.save()
        batch.criteria.set(sorted(criterion_ids))
        return batch

    def _calculate_digest(self, criterion_ids: Iterable[int]) -> str:
        draft = self._draft
        return hash_json([draft.title, draft.purpose, draft.kind, self._case_ids, sorted(criterion_ids)])
