from typing import Any

from compass.operations.alerts.delivery import list_configured_channels, send_alert
from conversations.exceptions import CompassError, InvalidInputError
from conversations.management.base import CompassCommand
from conversations.models import Alert, AlertKind


class Command(CompassCommand):
    help = "Send a test alert to the webhook and the email addresses that are set."
    should_migrate = False

    def handle(self, **options: Any) -> None:
        if not (channels := list_configured_channels()):
            raise InvalidInputError("set COMPASS_ALERT_WEBHOOK_URL or COMPASS_ALERT_EMAILS first")
        alert = Alert(kind=AlertKind.TEST, message="Alerts from Compass reach you here.")
        failure_by_channel = {channel: send_alert(alert, channel) for channel in channels}
        for channel, failure in failure_by_channel.items():
            self.stdout.write(f"{channel.label}: {failure or 'delivered'}")
        if any(failure_by_channel.values()):
            raise CompassError("the alert did not reach every channel")
