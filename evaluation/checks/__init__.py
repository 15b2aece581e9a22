"""The checks that cases, criteria and the guard share. They do not access the database."""

# Importing these modules registers their checks.
from evaluation.checks import findings, reply, table, trace  # noqa: F401
