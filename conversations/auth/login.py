"""The login form, with a limit on failed attempts that all processes share."""

from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Count, Q
from django.utils import timezone
from django.utils.crypto import salted_hmac
from unfold.forms import AuthenticationForm

from conversations.db.transactions import open_write_transaction
from conversations.models import SignInTry

THROTTLE_WINDOW = timedelta(minutes=15)
# The lower limit applies to the (username, address) pair, so that one attacker cannot lock a user out.
MAX_TRIES_PER_NAME_AND_ADDRESS = 5
MAX_TRIES_PER_NAME_OR_ADDRESS = 50


class ThrottledSignInForm(AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        # Hash the username, because users sometimes type their password into this field.
        username_hash = salted_hmac(
            "sign-in", self.cleaned_data.get("username", "").casefold(), algorithm="sha256"
        ).hexdigest()
        address = self.request.META.get("REMOTE_ADDR", "")[:64]
        if not _record_attempt(username_hash, address):
            raise ValidationError(f"Too many failed sign-ins. Try again in {THROTTLE_WINDOW.seconds // 60} minutes.")
        cleaned_data = super().clean()
        if self.get_user():
            with open_write_transaction():
                SignInTry.objects.filter(name=username_hash, address=address).delete()
        return cleaned_data


def _record_attempt(username_hash: str, address: str) -> bool:
    """Record a login attempt, or return False if a limit is reached.

    This runs before the password is checked, so that concurrent attempts are counted too.
    """
    with open_write_transaction("sign-in"):
        SignInTry.objects.filter(at__lt=timezone.now() - THROTTLE_WINDOW).delete()
        counts = SignInTry.objects.aggregate(
            by_pair=Count("pk", filter=Q(name=username_hash, address=address)),
            by_username=Count("pk", filter=Q(name=username_hash)),
            by_address=Count("pk", filter=Q(address=address)),
        )
        if counts["by_pair"] >= MAX_TRIES_PER_NAME_AND_ADDRESS or max(counts.values()) >= MAX_TRIES_PER_NAME_OR_ADDRESS:
            return False
        SignInTry.objects.create(name=username_hash, address=address)
        return True
