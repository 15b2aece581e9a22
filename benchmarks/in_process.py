"""Import this module first to set up Django in the benchmark's process, with no model key and a temporary database."""

import os
import tempfile

import django

HOME = tempfile.TemporaryDirectory(prefix="compass-bench-")
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "compass.settings")
os.environ.update(COMPASS_HOME=HOME.name, DATABASE_URL="", REDIS_URL="", COMPASS_ANTHROPIC_API_KEY="")
django.setup()
