"""Rows that several transactions insert, and that stay invisible until a last one publishes them."""

from typing import Any, ClassVar, Self

from django.db import models

PUBLISHED = models.Q(staged_write__isnull=True)


class StagedWrite(models.Model):
    """A write in progress. `evaluation.authoring.staging` creates and deletes it."""

    # The time of its last transaction, or null once it is discarded.
    active_at = models.DateTimeField(null=True)


class PublishedManager(models.Manager[Any]):
    def get_queryset(self) -> models.QuerySet[Any]:
        return super().get_queryset().filter(PUBLISHED)


class Stageable(models.Model):
    """`objects` and related managers omit staged rows. A join does not, so filter on `staged_write` there."""

    staged_write = models.ForeignKey(
        StagedWrite, models.DO_NOTHING, null=True, editable=False, related_name="+", db_index=False
    )

    objects: ClassVar[models.Manager[Self]] = PublishedManager()
    including_staged: ClassVar[models.Manager[Self]] = models.Manager()

    class Meta:
        abstract = True


def build_staging_index(model_name: str, *other_fields: str) -> models.Index:
    # SQLite infers IS NOT NULL from an equality, but not the NOT (IS NULL) that `~PUBLISHED` gives.
    is_staged = models.Q(staged_write__isnull=False)
    return models.Index(fields=["staged_write", *other_fields], condition=is_staged, name=f"{model_name}_staged")
