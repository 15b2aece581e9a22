"""Send alerts by email, and by a webhook signed according to standardwebhooks.com."""

import base64
import hmac
import logging
import time

from django.conf import settings
from django.core.mail import send_mail
from django.utils import timezone
from pydantic_core import to_json

from conversations.db.concurrency import release_connection
from conversations.db.transactions import open_write_transaction
from conversations.exceptions import CompassError, InvalidInputError
from conversations.models import Alert, AlertChannel, Delivery
from conversations.outbound_http import post_to_allowed_address
from conversations.scheduler.retry import calculate_retry_time

logger = logging.getLogger(__name__)

# Above the default, because no command resends a lost alert. With the default delays, the tries span about 3 hours.
MAX_DELIVERY_TRIES = 7
TIMEOUT_SECONDS = 10


def list_configured_channels() -> list[AlertChannel]:
    setting_by_channel = {
        AlertChannel.WEBHOOK: settings.COMPASS_ALERT_WEBHOOK_URL,
        AlertChannel.EMAIL: settings.COMPASS_ALERT_EMAILS,
    }
    return [channel for channel, setting in setting_by_channel.items() if setting]


def check_alert_settings() -> None:
    """Validate the webhook secret. Called at start-up, so that an invalid one is reported before an alert is lost."""
    if settings.COMPASS_ALERT_WEBHOOK_URL:
        _decode_signing_key()


def deliver_due_alerts() -> None:
    for delivery in list(Delivery.objects.filter(due_at__lte=timezone.now()).select_related("alert__agent")):
        delivery_row, try_count = Delivery.objects.filter(pk=delivery.pk), delivery.tries + 1
        retry_at = calculate_retry_time(try_count, max_tries=MAX_DELIVERY_TRIES)
        # The conditional UPDATE claims this try, so only one process sends it.
        with open_write_transaction():
            is_claimed = delivery_row.filter(tries=delivery.tries).update(
                tries=try_count, due_at=retry_at, failure="no answer yet"
            )
        if is_claimed:
            release_connection()
            if failure := send_alert(delivery.alert, AlertChannel(delivery.channel)):
                logger.error(
                    "alert=%s channel=%s try=%s failed: %s", delivery.alert_id, delivery.channel, try_count, failure
                )
            with open_write_transaction():
                delivery_row.update(failure=failure[:200], due_at=retry_at if failure else None)


def send_alert(alert: Alert, channel: AlertChannel) -> str:
    """Send `alert` on `channel`. Return the reason for failure, or an empty string on success."""
    import httpx2

    try:
        (_post_webhook if channel == AlertChannel.WEBHOOK else _send_email)(alert)
    except CompassError as error:
        return str(error)
    except (OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"the connection failed: {type(error).__name__}"
    return ""


def _format_title(alert: Alert) -> str:
    return f"Compass: {alert}" + (f" ({alert.agent})" if alert.agent else "")


def _build_dashboard_url() -> str:
    return settings.COMPASS_URL and f"{settings.COMPASS_URL}/admin/"


def _send_email(alert: Alert) -> None:
    send_mail(_format_title(alert), f"{alert.message}\n\n{_build_dashboard_url()}", None, settings.COMPASS_ALERT_EMAILS)


def _post_webhook(alert: Alert) -> None:
    import httpx2

    body = to_json(
        {
            "type": f"alert.{alert.kind}",
            "timestamp": alert.raised_at,
            # Slack-compatible receivers display this field.
            "text": f"{_format_title(alert)}. {alert.message}",
            "data": {
                "agent": alert.agent and alert.agent.slug,
                "message": alert.message,
                "url": _build_dashboard_url() or None,
            },
        }
    )
    # The ID is the same on every retry, so that receivers can deduplicate.
    webhook_id, timestamp = f"alert_{alert.pk or 0}_{alert.raised_at:%Y%m%d%H%M%S%f}", str(int(time.time()))
    signature = base64.b64encode(
        hmac.digest(_decode_signing_key(), f"{webhook_id}.{timestamp}.".encode() + body, "sha256")
    ).decode()
    headers = {"webhook-id": webhook_id, "webhook-timestamp": timestamp, "webhook-signature": f"v1,{signature}"}
    with httpx2.HTTPTransport() as transport:
        response = post_to_allowed_address(
            transport, settings.COMPASS_ALERT_WEBHOOK_URL, headers, body, TIMEOUT_SECONDS
        )
        response.close()
    if not response.is_success:
        raise CompassError(f"the webhook answered HTTP {response.status_code}")


def _decode_signing_key() -> bytes:
    try:
        key = base64.b64decode(settings.COMPASS_ALERT_WEBHOOK_SECRET.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < 24:
        raise InvalidInputError(
            "COMPASS_ALERT_WEBHOOK_SECRET must be 24 or more bytes in base64: try `openssl rand -base64 32`"
        )
    return key
