"""The audit trail of publishing, waivers, erasures, exports and access changes.

Events hold IDs and counts, never recorded text.
"""

import getpass

from conversations.db.transactions import open_write_transaction
from conversations.models import AuditAction, AuditEvent

__all__ = ["AuditAction", "get_command_actor", "record_audit_event"]


def record_audit_event(
    action: AuditAction, *, actor: str, subject: str, agent_id: int | None = None, detail: str = ""
) -> None:
    """Save an audit event. Call this in the audited action's transaction, so that both commit or neither does."""
    with open_write_transaction():
        AuditEvent.objects.create(
            action=action, actor=actor[:150], subject=subject[:200], agent_id=agent_id, detail=detail
        )


def get_command_actor() -> str:
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):  # A container's user may have no name.
        return "command line"
