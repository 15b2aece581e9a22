"""The entry point for a WSGI server other than `serve`. Importing it migrates the database."""

import os

from django.core.wsgi import get_wsgi_application
from django.db import connection

from conversations.db.schema import migrate_database

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "compass.settings")
application = get_wsgi_application()
migrate_database()
# A server may fork after this import, and processes must not share connections.
connection.close()
if connection.vendor == "postgresql":
    connection.close_pool()  # type: ignore[attr-defined]
