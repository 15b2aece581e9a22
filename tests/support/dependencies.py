"""Handling of external programs that are not installed."""

import os

import pytest


def require_program(is_installed, program_name):
    if not is_installed:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program_name} is not installed")
