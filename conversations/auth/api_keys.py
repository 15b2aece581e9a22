"""Create, rotate and look up API keys."""

import hashlib
import secrets
from collections.abc import Iterable
from datetime import timedelta

from django.utils import timezone

from conversations.auth.audit import AuditAction, get_command_actor, record_audit_event
from conversations.db.bulk_sql import find_rows
from conversations.db.transactions import open_write_transaction
from conversations.models import Agent, ApiKey

ROTATION_GRACE_PERIOD = timedelta(hours=24)
LAST_USED_PRECISION = timedelta(minutes=1)

_used_key_ids: set[int] = set()


def create_api_key(name: str, scopes: Iterable[str], agent: Agent | None = None, *, actor: str = "") -> str:
    """Create a key and return its secret. `actor` defaults to the command-line user."""
    with open_write_transaction():
        secret = generate_key_secret(key := ApiKey(name=name, scopes=sorted(set(scopes)), agent=agent))
        _record_key_event(AuditAction.CREATED, key, actor or get_command_actor(), describe_key(key))
    return secret


def rotate_key(key: ApiKey, grace_period: timedelta | None, *, actor: str) -> str:
    """Return a new secret for `key`. The old one stays valid for `grace_period`, so that senders can switch."""
    key.previous_digest, key.previous_until = (
        (key.digest, timezone.now() + grace_period) if grace_period else ("", None)
    )
    expiry_text = f"after {grace_period / timedelta(hours=1):g} hours" if grace_period else "at once"
    with open_write_transaction():
        _record_key_event(AuditAction.ROTATED, key, actor, f"The old secret stops {expiry_text}.")
        return generate_key_secret(key)


def generate_key_secret(key: ApiKey) -> str:
    """Generate a secret for `key`, save its digest, and return the secret."""
    secret = f"cmp_{secrets.token_urlsafe(32)}"
    key.prefix, key.digest = secret[:10], _hash_secret(secret)
    key.save()
    return secret


def describe_key(key: ApiKey) -> str:
    return f"Scopes {', '.join(key.scopes)} for {key.agent or 'every agent'}."


def find_key(secret: str) -> ApiKey | None:
    """Return the key whose current or unexpired previous secret is `secret`, and record its use in memory."""
    digest, now = _hash_secret(secret), timezone.now()
    current_keys = find_rows(ApiKey, ["digest"], [(digest,)])
    for key in current_keys or ApiKey.objects.filter(previous_digest=digest, previous_until__gt=now):
        if key.agent_id:
            # Deleting an agent deletes its keys, so the key is invalid if its agent was just deleted.
            if not (agents := find_rows(Agent, ["id"], [(key.agent_id,)])):
                return None
            key.agent = agents[0]
        if key.last_used_at is None or now - key.last_used_at > LAST_USED_PRECISION:
            _used_key_ids.add(key.pk)
        return key
    return None


def flush_key_usage() -> None:
    """Save `last_used_at` of recently used keys. This runs periodically, so no request waits for the write lock."""
    if key_ids := _used_key_ids.copy():
        with open_write_transaction():
            ApiKey.objects.filter(pk__in=key_ids).update(last_used_at=timezone.now())
        _used_key_ids.difference_update(key_ids)


def _record_key_event(action: AuditAction, key: ApiKey, actor: str, detail: str) -> None:
    record_audit_event(action, actor=actor, subject=f"API key {key.pk}: {key}", agent_id=key.agent_id, detail=detail)


def _hash_secret(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow password hash would only slow every request.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
