"""Compass's own settings, in a scratch home and deaf to the developer's environment."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("COMPASS_") or name in ("DATABASE_URL", "REDIS_URL")]:
    del os.environ[name]
os.environ["COMPASS_HOME"] = tempfile.mkdtemp(prefix="compass-tests-")
atexit.register(shutil.rmtree, os.environ["COMPASS_HOME"], ignore_errors=True)

from compass.settings import *  # noqa: E402, F403
from compass.settings import COMPASS_HOME, DATABASES  # noqa: E402

# A file, because threads cannot share an in-memory database the way they share the real one.
DATABASES["default"]["TEST"] = {"NAME": COMPASS_HOME / "test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
