"""Open and resolve alerts. The `delivery` module sends them."""

import logging
from collections.abc import Collection, Mapping

from django.db.models import QuerySet
from django.utils import timezone

from compass.operations.alerts.delivery import list_configured_channels
from conversations.db.transactions import open_write_transaction
from conversations.models import Alert, AlertKind, Delivery

logger = logging.getLogger(__name__)


def select_open_alerts(agent_ids: Collection[int] | None = None) -> QuerySet[Alert]:
    """Return unresolved alerts, newest first. `agent_ids` limits them to those agents, omitting install-wide ones."""
    alerts = Alert.objects.filter(resolved_at=None).select_related("agent").order_by("-raised_at")
    return alerts if agent_ids is None else alerts.filter(agent__in=list(agent_ids))


def sync_alerts(kind: AlertKind, message_by_agent_id: Mapping[int | None, str]) -> None:
    """Open or update an alert of `kind` for each entry of `message_by_agent_id`, and resolve the others of `kind`.

    The key None denotes an install-wide alert.
    """
    if not message_by_agent_id and not select_open_alerts().filter(kind=kind).exists():
        return
    with open_write_transaction("alerts"):
        open_alert_by_agent_id = {alert.agent_id: alert for alert in select_open_alerts().filter(kind=kind)}
        resolved_ids = [
            alert.pk for agent_id, alert in open_alert_by_agent_id.items() if agent_id not in message_by_agent_id
        ]
        Alert.objects.filter(pk__in=resolved_ids).update(resolved_at=timezone.now())
        for agent_id, message in message_by_agent_id.items():
            if agent_id in open_alert_by_agent_id:
                Alert.objects.filter(pk=open_alert_by_agent_id[agent_id].pk).update(message=message)
            else:
                alert = Alert.objects.create(kind=kind, agent_id=agent_id, message=message)
                Delivery.objects.bulk_create(
                    Delivery(alert=alert, channel=channel) for channel in list_configured_channels()
                )
                logger.warning("alert=%s agent=%s %s", kind, agent_id, message)
