from typing import Any

from celery import Celery
from celery.signals import task_postrun
from django.conf import settings
from django.db import close_old_connections


class CompassCelery(Celery):
    """Always connects to `settings.CELERY_BROKER_URL`.

    Celery prefers the environment variable of that name to its settings, and an agent's project may have set it.
    """

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(settings.CELERY_BROKER_URL, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(settings.CELERY_BROKER_URL, **options)


def create_celery_app() -> Celery:
    # Disable Celery's Django fixup: it applies only if DJANGO_SETTINGS_MODULE is set at import time, before `cli.main`.
    celery_app = CompassCelery("compass", fixups=set(), set_as_current=False)
    # Override any CELERY_RESULT_BACKEND in the environment.
    celery_app.backend_cls = "disabled"
    celery_app.config_from_object("django.conf:settings", namespace="CELERY")
    celery_app.autodiscover_tasks(["conversations", "rationale", "evaluation"])
    return celery_app


app = create_celery_app()
# Without this, `current_app` would publish to Celery's default AMQP address.
app.set_default()


@task_postrun.connect
def release_connections(task: Any, **kwargs: Any) -> None:
    """Release database connections after a task, as Django does after a request.

    A worker has more threads than PostgreSQL connections, so idle threads would otherwise exhaust the pool.
    """
    if isinstance(task.app, CompassCelery) and not task.request.is_eager:
        close_old_connections()
