"""The table of results in the manual."""

import re
from pathlib import Path

from conformance.scenarios import SCENARIO_TITLES, build_scenarios

MANUAL_PATH = Path(__file__).resolve().parents[1] / "docs/frameworks.md"
_TABLE = re.compile(r"^\| Framework \|.*\n(?:\|.*\n)+", re.MULTILINE)


def render_row(recipe, versions, mismatches):
    packages = ", ".join(f"`{package}` {versions[package]}" for package in recipe.framework_packages)
    scenarios = build_scenarios(recipe.slug)
    results = [
        _render_result(scenarios[name], mismatches[name]) if name in scenarios else "n/a" for name in SCENARIO_TITLES
    ]
    return _join_cells([recipe.name, packages, *results])


def render_table(rows):
    titles = ["Framework", "Versions", *SCENARIO_TITLES.values()]
    return "".join([_join_cells(titles), _join_cells(["---"] * len(titles)), *rows])


def save_rows(rows):
    """Replace the manual's rows for the frameworks in `rows`, and keep the others."""
    manual = MANUAL_PATH.read_text()
    table = _TABLE.search(manual)[0]
    rows_by_name = {row.split("|")[1]: row for row in [*table.splitlines(keepends=True)[2:], *rows]}
    MANUAL_PATH.write_text(manual.replace(table, render_table(rows_by_name.values())))


def _render_result(turns, mismatches):
    if subjects := dict.fromkeys(mismatch.partition(":")[0] for mismatch in mismatches):
        return f"**wrong {', '.join(subjects)}**"
    return "pass" if all(turn.prompt_name for turn in turns) else "no prompt sent"


def _join_cells(cells):
    return f"| {' | '.join(cells)} |\n"
