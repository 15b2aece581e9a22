"""Errors that a user can act on. The API maps them to an HTTP status, and commands to an exit code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pydantic import ValidationError

MAX_REPORTED_ERRORS = 5
# `ValidationError.errors()` builds every error at once, and a million of them take a gigabyte.
MAX_INSPECTED_ERRORS = 100_000


class CompassError(Exception):
    """The request is valid, but cannot be carried out in the current state."""

    status = 409
    exit_code = 1


class InvalidInputError(CompassError):
    status = 400
    exit_code = 2


class ConflictError(InvalidInputError):
    """An ID was reused for different content."""

    status = 409


class InputTooLargeError(InvalidInputError):
    status = 413


class ServiceUnavailableError(CompassError):
    """A transient failure: the client should retry."""

    status = 503


def build_body_size_error(limit: int, qualifier: str = "") -> InputTooLargeError:
    return InputTooLargeError(f"the body is larger than {limit // 2**20} MiB{qualifier}; send it in several requests")


def extend_location(location: str, suffix: str) -> str:
    return ", ".join(filter(None, [location, suffix]))


@contextmanager
def add_error_context(location: str = "") -> Iterator[None]:
    """Prefix `location`, such as a file, line or item, to any input error raised in the block."""
    prefix = f"{location}: " if location else ""
    try:
        yield
    except ValidationError as error:
        raise InvalidInputError(prefix + format_validation_error(error)) from None
    except InvalidInputError as error:
        raise type(error)(f"{prefix}{error}") from None


def format_validation_error(error: ValidationError) -> str:
    """Format the first errors of `error`, without the input values that `str(error)` would quote."""
    if error.error_count() > MAX_INSPECTED_ERRORS:
        return f"{error.error_count():,} fields are wrong or unknown"
    messages = [
        ": ".join(filter(None, [_format_error_path(detail["loc"]), detail["msg"].removeprefix("Value error, ")]))
        for detail in error.errors(include_url=False, include_input=False)[:MAX_REPORTED_ERRORS]
    ]
    if (omitted_count := error.error_count() - len(messages)) > 0:
        messages.append(f"and {omitted_count} more")
    return "; ".join(messages)


def _format_error_path(location: Sequence[int | str]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key[:60]}" for key in location).lstrip(".")
