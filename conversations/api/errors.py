import logging
from typing import Any

from django.db import InterfaceError, OperationalError
from rest_framework.exceptions import ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from conversations.encoding.text import sanitize_text
from conversations.exceptions import CompassError, ServiceUnavailableError

logger = logging.getLogger(__name__)


def handle_api_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    """Convert `error` to a response with the body `{"detail": "..."}`, or return None if it is unexpected."""
    if compass_error := to_compass_error(error):
        return Response(
            {"detail": sanitize_text(str(compass_error))},
            status=compass_error.status,
            headers=build_retry_headers(compass_error.status),
        )
    if isinstance(error, ValidationError) and isinstance(error.detail, dict):
        messages = [f"{name}: {' '.join(map(str, field_errors))}" for name, field_errors in error.detail.items()]
        return Response({"detail": sanitize_text(" ".join(messages))}, status=400)
    return exception_handler(error, context)


def to_compass_error(error: BaseException | None) -> CompassError | None:
    """Return `error` as a `CompassError`, mapping database outages to 503. Return None for any other error."""
    if isinstance(error, OperationalError | InterfaceError):
        logger.error("Database is locked or unreachable", exc_info=error)
        return ServiceUnavailableError("The database is busy or cannot be reached. Try again.")
    return error if isinstance(error, CompassError) else None


def build_retry_headers(status: int) -> dict[str, str]:
    return {"Retry-After": "2"} if status == ServiceUnavailableError.status else {}
