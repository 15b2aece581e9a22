import ctypes
import os
import sys

from django.core.management import execute_from_command_line

M_ARENA_MAX = -8


def main() -> None:
    # Not `setdefault`: the environment may name the settings module of an agent's own Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "compass.settings"
    _limit_malloc_arenas()
    execute_from_command_line()


def _limit_malloc_arenas() -> None:
    """Use one glibc arena. By default each request thread has its own, which retains the peak of its largest request.

    This lowers the server's peak memory in `benchmarks.limits` by more than a quarter.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_ARENA_MAX, 1)
