from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models


class RedactionKind(models.TextChoices):
    EMAIL = "email", "Email addresses"
    PHONE = "phone", "Phone numbers"
    CARD = "card", "Payment card numbers"
    SSN = "ssn", "US Social Security numbers"


def default_pinned_sections() -> list[str]:
    return ["CURRENT CALLER", "ACTIVE CAPABILITIES", "RETURNING TENANT"]


class Agent(models.Model):
    """A system whose conversations are recorded."""

    slug = models.CharField(max_length=100, unique=True, help_text="The name that senders use.")
    pinned_sections = models.JSONField(
        default=default_pinned_sections,
        blank=True,
        help_text="Titles of the prompt sections that the explainer is always shown.",
    )
    retention_days = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(36_500)],
        help_text="Older turns are removed for good, within the hour. Leave empty to keep everything.",
    )
    redact = models.JSONField(default=list, blank=True)
    # Ingestion checks for erased IDs only if `erased_at` is set. The database files may hold deleted text while
    # `erased_at` or `expired_at`, the last deletion by retention, is later than `scrubbed_at`.
    erased_at = models.DateTimeField(null=True, editable=False)
    expired_at = models.DateTimeField(null=True, editable=False)
    scrubbed_at = models.DateTimeField(null=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.slug
