"""The base model for criteria, cases and batches, whose content changes only through new versions."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, ClassVar

from django.db import models
from django.db.models.functions import Coalesce

from conversations.storage.layouts import StoredField


def hash_json(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


class Versioned(models.Model):
    agent = models.ForeignKey("conversations.Agent", models.PROTECT, null=True, blank=True, related_name="+")
    slug = models.CharField(max_length=100)
    version = models.PositiveIntegerField(default=1, editable=False)
    current = models.BooleanField(default=True, editable=False)
    # Equal content has an equal digest in every installation, so runs can be compared across installations.
    digest = models.CharField(max_length=64, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    # Content fields that digest version 1 lacks. Each needs a default: the value that existing rows have.
    added_digest_fields: ClassVar[Sequence[StoredField]] = ()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.slug} v{self.version}"

    def calculate_digest(self, version_1_content: list[Any]) -> str:
        """Hash `version_1_content`, which is frozen, and each of `added_digest_fields` that differs from its default.

        Content that uses no added field keeps its digest in every release. Scorecards, baselines from other installs
        and repeated imports all rely on that.
        """
        added_content = {
            field.key: value
            for field in self.added_digest_fields
            if (value := getattr(self, field.attribute)) != field.default
        }
        return hash_json([*version_1_content, added_content] if added_content else version_1_content)


def build_version_constraints(
    model_name: str, *scope_fields: str, condition: models.Q | None = None
) -> list[models.BaseConstraint]:
    """Return constraints for unique version numbers and one current version per agent, `scope_fields` and slug.

    Only rows that match `condition` need unique version numbers.
    """
    identity: list[Any] = [Coalesce("agent", 0), *map(models.F, (*scope_fields, "slug"))]
    return [
        models.UniqueConstraint(*identity, models.F("version"), condition=condition, name=f"{model_name}_version_once"),
        models.UniqueConstraint(
            *identity, condition=models.Q(current=True), name=f"{model_name}_has_one_current_version"
        ),
    ]
