"""Run the conformance suite. Exit with status 1 if an agent fails or Compass misreads a scenario."""

import argparse
import sys
from tempfile import TemporaryDirectory

from conformance.captures import RecordingProxy
from conformance.expectations import find_mismatches
from conformance.senders import SenderError, read_pinned_versions, run_sender
from conformance.table import render_row, render_table, save_rows
from conversations.recipes import RECIPES
from tests.support.install import FAST_TIMER_SETTINGS, Install


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    slugs = [recipe.slug for recipe in RECIPES]
    parser.add_argument("--only", nargs="+", choices=slugs, default=slugs, help="the frameworks to run")
    parser.add_argument("--save", action="store_true", help="rewrite their captures and their rows in the manual")
    return parser.parse_args()


def run_framework(install, recipe, should_save):
    """Send the scenarios of `recipe` to `install`, and return the mismatches of each."""
    key = install.run("create_api_key", recipe.slug, "--scope", "ingest", "--agent", recipe.slug).stdout.strip()
    if should_save:
        with RecordingProxy(install.url) as proxy:
            run_sender(recipe, f"{proxy.url}/v1/traces", key)
            proxy.save_capture(recipe.slug)
    else:
        run_sender(recipe, f"{install.url}/v1/traces", key)
    install.wait_until_settled()
    return find_mismatches(
        recipe.slug, lambda path, params: install.http.get(path, params=params).raise_for_status().json()
    )


def main():
    arguments = parse_arguments()
    versions, rows, has_failed = read_pinned_versions(), [], False
    with TemporaryDirectory() as home, Install(home, **FAST_TIMER_SETTINGS) as install:
        install.start()
        for recipe in RECIPES:
            if recipe.slug not in arguments.only:
                continue
            print(f"Running {recipe.name}", file=sys.stderr)
            try:
                mismatches = run_framework(install, recipe, arguments.save)
            except SenderError as error:
                failures = [str(error)]
            else:
                failures = [f"{name}: {mismatch}" for name in mismatches for mismatch in mismatches[name]]
                rows.append(render_row(recipe, versions, mismatches))
            for failure in failures:
                print(f"  {failure}", file=sys.stderr)
            has_failed |= bool(failures)
    print(render_table(rows), end="")
    if arguments.save:
        save_rows(rows)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
