"""Tests that recorded text stays out of logs."""

import logging
import sys

from compass.logging import RedactingFormatter


def test_redacting_formatter_omits_exception_message():
    secret = "quokka"
    try:
        raise ValueError(secret)
    except ValueError as error:
        record = logging.LogRecord("x", 40, "", 0, "failed: %(exc)s", ({"exc": repr(error)},), sys.exc_info())
    line = RedactingFormatter().format(record)
    assert "ValueError" in line
    assert secret not in line
