from typing import Any

from django.conf import settings

from compass.operations.alerts.delivery import check_alert_settings
from compass.server.lifecycle import run_worker_forever
from conversations.db.concurrency import release_connection
from conversations.db.schema import migrate_when_available
from conversations.exceptions import InvalidInputError
from conversations.management.base import CompassCommand


class Command(CompassCommand):
    help = "Run a Celery worker, with the daily jobs, for the Redis at REDIS_URL."
    should_migrate = False

    def handle(self, **options: Any) -> None:
        if not settings.REDIS_URL:
            raise InvalidInputError("REDIS_URL is not set. Without it, `serve` runs the worker itself.")
        check_alert_settings()
        migrate_when_available()
        release_connection()
        run_worker_forever()
