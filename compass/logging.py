import logging
import traceback
from typing import Any


class RedactingFormatter(logging.Formatter):
    """Logs an exception's traceback and class but omits its message, which often quotes user input."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        if record.exc_info:
            record = logging.makeLogRecord({**vars(record), "exc_text": None})
            if isinstance(record.args, dict) and "exc" in record.args:  # Celery's report of a failed task
                record.args = {**record.args, "exc": ""}
        return super().format(record)

    def formatException(self, ei: Any) -> str:
        _, error, frames = ei
        # Include `__cause__`: only the driver's exception class distinguishes a deadlock from a lost connection.
        class_names = [
            f"{type(exception).__module__}.{type(exception).__qualname__}"
            for exception in (error, error.__cause__)
            if exception
        ]
        return "".join([*traceback.format_tb(frames), " from ".join(class_names)])
