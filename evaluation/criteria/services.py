"""Store criteria. Writes are idempotent, and create a version only if content changed."""

from pathlib import Path
from typing import Any

from conversations.auth.audit import AuditAction, record_audit_event
from conversations.db.transactions import open_write_transaction
from conversations.models import Agent
from evaluation.authoring.fields import ensure_optional_agent
from evaluation.authoring.versions import store_version
from evaluation.criteria.schemas import CriterionSpec, read_criteria_file
from evaluation.models import Criterion

CRITERIA_LOCK_NAME = "criteria"
DEFAULTS_FILE = Path(__file__).with_name("defaults.yaml")


def save_criterion(spec: CriterionSpec, *, batch: tuple[Agent | None, str] | None = None) -> Criterion:
    """Save `spec`, as a new version if its content changed. `batch` is the (agent, slug) of the owning batch."""
    with open_write_transaction(CRITERIA_LOCK_NAME):
        agent, batch_slug = batch or (ensure_optional_agent(spec.agent), "")
        criterion = store_version(
            Criterion.objects.filter(agent=agent, batch_slug=batch_slug), spec.build_criterion(agent, batch_slug)
        )
        criterion.active, criterion.sample_rate = spec.active, spec.sample_rate
        criterion.save(update_fields=["active", "sample_rate"])
        return criterion


def activate_criterion(criterion: Criterion, *, actor: str) -> None:
    with open_write_transaction(CRITERIA_LOCK_NAME):
        Criterion.objects.filter(pk=criterion.pk).update(active=True)
        subject = f"criterion {criterion.pk}: {criterion}"
        record_audit_event(
            AuditAction.CHANGED, actor=actor, subject=subject, agent_id=criterion.agent_id, detail="Switched on."
        )


def install_default_criteria(**_: Any) -> None:
    """Create the missing default criteria on `post_migrate`, leaving edited or deactivated ones unchanged."""
    existing_slugs = set(Criterion.objects.filter(agent=None, batch_slug="").values_list("slug", flat=True))
    specs = [spec for spec in read_criteria_file(DEFAULTS_FILE) if spec.slug not in existing_slugs]
    Criterion.objects.bulk_create([spec.build_criterion() for spec in specs], ignore_conflicts=True)
