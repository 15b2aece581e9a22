from typing import Any, NoReturn

from django.db import models

from conversations.exceptions import CompassError


class Scorecard(models.Model):
    """An immutable published run. `content_hash` covers every other field, and `verify_scorecard` checks it."""

    run = models.OneToOneField("evaluation.Run", models.PROTECT, related_name="scorecard")
    published_by = models.CharField(max_length=150)
    published_at = models.DateTimeField()
    waiver_reason = models.TextField(blank=True)
    waived = models.JSONField(default=list, help_text="In words, what the waiver let through.")
    other_runs = models.PositiveIntegerField(help_text="Other runs of this batch and build, when it was published.")
    content_hash = models.CharField(max_length=64)
    figures = models.JSONField()
    # IDs, versions, digests and outcomes of the batch, cases, criteria and attempts, but never their text. The value is
    # large, so list queries defer it.
    manifest = models.JSONField()

    def __str__(self) -> str:
        return f"Scorecard {self.pk}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise CompassError("a published scorecard cannot be changed")
        super().save(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise CompassError("a published scorecard cannot be deleted")
