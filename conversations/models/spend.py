from django.db import models


class Spend(models.Model):
    """One day's usage of one model for one purpose. `cost` is in dollars, and includes calls in progress."""

    day = models.DateField()
    purpose = models.CharField(max_length=30)
    model = models.CharField(max_length=100)
    calls = models.PositiveIntegerField(default=0)
    failures = models.PositiveIntegerField(default=0)
    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    cost = models.FloatField(default=0)
    last_failure = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["day", "purpose", "model"], name="spend_once_per_day")]
