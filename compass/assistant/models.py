from django.db import models


class Source(models.Model):
    """One imported file. The catalog is derived from approved sources, so withdrawing one needs no cleanup."""

    dataset = models.CharField(max_length=100, help_text="The name of its mapping.")
    title = models.CharField(max_length=200)
    publisher = models.CharField(max_length=200)
    file_name = models.CharField(max_length=255)
    fingerprint = models.CharField(max_length=64, unique=True, help_text="Of the file, its mapping and its year.")
    approved = models.BooleanField(default=True, help_text="Only approved sources answer questions.")
    invented = models.BooleanField(default=False)
    imported_at = models.DateTimeField()
    district_count = models.PositiveIntegerField("districts")
    states = models.JSONField()
    years = models.JSONField()
    mapping = models.TextField(help_text="As JSON text, which keeps the order of its metrics on every database.")
    listing = models.JSONField(help_text="Row number, id, name, state and type of each district.")

    class Meta:
        ordering = ["dataset", "-imported_at"]

    def __str__(self) -> str:
        return self.file_name


class Observations(models.Model):
    """The cells of one metric in one year, in the order of `Source.listing`.

    Queries read entire columns, so each column is stored as one row.
    """

    source = models.ForeignKey(Source, models.CASCADE, related_name="observations", db_index=False)
    metric = models.CharField(max_length=100)
    year = models.CharField(max_length=7)
    heading = models.TextField()
    cells = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "metric", "year"], name="observations_once_per_year")]
