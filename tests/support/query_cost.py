from django.db import connection


def count_sqlite_instructions(action):
    """Return the number of SQLite VM instructions that `action` executes. Unlike a duration, it is deterministic."""
    steps = []
    connection.connection.set_progress_handler(lambda: steps.append(1), 1)
    try:
        action()
    finally:
        connection.connection.set_progress_handler(None, 1)
    return len(steps)
