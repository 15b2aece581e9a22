"""Store changes to criteria, cases and batches as new versions. Their content is never updated in place."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from django.db import models

from conversations.db.batching import iter_batches
from evaluation.models import Versioned

VersionedModel = TypeVar("VersionedModel", bound=Versioned)


class VersionPlan(Generic[VersionedModel]):
    """Compares `drafts` with the current rows of `queryset`, and numbers those whose digest differs. Saves nothing."""

    def __init__(self, queryset: models.QuerySet[VersionedModel], drafts: Sequence[VersionedModel]) -> None:
        self._queryset, self._drafts, self._version_count = queryset, drafts, queryset.count()
        current_rows = queryset.filter(current=True).values_list("slug", "pk", "version", "digest", named=True)
        rows_by_slug = {
            row.slug: row
            for slugs in iter_batches(draft.slug for draft in drafts)
            for row in current_rows.filter(slug__in=slugs)
        }
        self.changed_drafts: list[VersionedModel] = []
        self._unchanged_ids: dict[str, int] = {}
        self._superseded_ids: list[int] = []
        for draft in drafts:
            row = rows_by_slug.get(draft.slug)
            if row and row.digest == draft.digest:
                self._unchanged_ids[draft.slug] = row.pk
            else:
                draft.version = row.version + 1 if row else 1
                self.changed_drafts.append(draft)
                self._superseded_ids += [row.pk] if row else []

    def list_ids(self) -> list[int]:
        """Return the ID of the row for each draft. A changed draft has None until it is inserted."""
        return [self._unchanged_ids.get(draft.slug, draft.pk) for draft in self._drafts]

    def is_stale(self) -> bool:
        """Return whether a version was added since the plan was made. Versions are never deleted."""
        return self._queryset.count() != self._version_count

    def retire_superseded_rows(self) -> None:
        for pks in iter_batches(self._superseded_ids):
            self._queryset.model._base_manager.filter(pk__in=pks).update(current=False)


def store_version(queryset: models.QuerySet[VersionedModel], draft: VersionedModel) -> VersionedModel:
    """Return the current row for `draft`, inserting the draft as the next version if its digest differs."""
    plan = VersionPlan(queryset, [draft])
    plan.retire_superseded_rows()
    queryset.bulk_create(plan.changed_drafts)
    return draft if plan.changed_drafts else queryset.get(pk=plan.list_ids()[0])
