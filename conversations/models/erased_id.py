from django.db import models


class ErasedId(models.Model):
    """The hash of an erased ID, used to discard data that is sent again or restored from a backup."""

    digest = models.CharField(max_length=32, primary_key=True)
    # Set only for an end user, who can return and be erased again.
    erased_at = models.DateTimeField(null=True)
