"""Score the keyless assistant on a file of questions with known answers, over the three Illinois salary files.

    python -m benchmarks.assistant_questions QUESTIONS.json [--show] [--with-national]

The file is a list of {"turns": [...], "expect": {...}}. `expect` holds any of `values`, `codes`, `ordered`, `count`,
`denominator`, `year`, `missing` and `decline`, and applies to the last answer.
"""

import argparse
import io
import json
import os
import re
import tempfile
from collections import Counter
from pathlib import Path

import django

from benchmarks.assistant import MAPPING_BY_FILE_PATTERN
from benchmarks.measurement import print_table, require_shared_path

CORRECT, NOT_ANSWERED, INCORRECT = "right", "asked back or declined", "confidently wrong"


def iter_mismatches(expected, response):
    """Yield each way in which the reply's text and table differ from `expected`. Notes and sources are ignored."""
    text = re.split(r"\n\n(?:- |Sources:)", response["reply"].removeprefix("That comes from:\n\n"))[0]
    stated_numbers = [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]
    rows = response["artifacts"][0]["rows"] if response["artifacts"] else []
    codes = list(dict.fromkeys(row["id"].partition(":")[2] for row in rows if "id" in row))
    expected_codes = [code.upper() for code in expected.get("codes", [])]
    for value in expected.get("values", []):
        if not any(abs(number - value) <= 0.51 for number in stated_numbers):
            yield f"lacks {value}"
    if expected_codes and set(codes) != set(expected_codes):
        yield f"shows the districts {codes}, not {expected_codes}"
    if (
        expected.get("ordered")
        and (values := expected.get("values"))
        and [row.get("value") for row in rows] != values[: len(expected_codes)]
    ):
        yield "has other values, or another order"
    if "count" in expected and not re.search(rf"\*\*{expected['count']:,}( districts?)?\*\*", text):
        yield f"does not count {expected['count']}"
    if "denominator" in expected and expected["denominator"] not in stated_numbers:
        yield f"lacks the denominator {expected['denominator']}"
    if "year" in expected and expected["year"] not in text:
        yield f"is not for {expected['year']}"
    if expected.get("missing") and not any("coverage" in row and row["value"] is None for row in rows):
        yield "does not say that the value is missing"


def grade_response(expected, response):
    """Return the outcome (CORRECT, NOT_ANSWERED or INCORRECT) and the reasons for it."""
    output_by_step = {step["name"]: step["output"] for step in response["trace"]["steps"]}
    stop_reason = next(
        (output["outcome"] for output in output_by_step.values() if output.get("outcome", "resolved") != "resolved"),
        None,
    )
    rows = output_by_step.get("execute", {}).get("rows", []) + output_by_step.get("execute", {}).get("summary", [])
    if expected.get("decline"):
        has_figures = any(row.get("value", 0) is not None for row in rows)
        is_clarification = stop_reason == "clarify" or (not stop_reason and not rows)
        return (INCORRECT if has_figures else NOT_ANSWERED if is_clarification else CORRECT), ["should decline"]
    if stop_reason or not response["artifacts"]:
        is_absent = (
            expected.get("missing") and not expected.get("codes") and stop_reason in ("not reviewed", "out of universe")
        )
        return (CORRECT if is_absent else NOT_ANSWERED), [stop_reason or "no answer"]
    mismatches = list(iter_mismatches(expected, response))
    return (INCORRECT if mismatches else CORRECT), mismatches


def load_data(with_national):
    from django.core.management import call_command

    for pattern, mapping in MAPPING_BY_FILE_PATTERN.items():
        if with_national or mapping == "illinois-teacher-salaries":
            for path in sorted(require_shared_path("data").glob(pattern)):
                call_command("import_dataset", path, mapping=mapping, stdout=io.StringIO())


def run_conversation(turns):
    from compass.assistant.pipeline import handle_request

    messages = []
    for turn in turns:
        messages.append({"role": "user", "content": turn})
        response = handle_request({"messages": messages})
        messages.append({"role": "assistant", "content": response["reply"]})
    return response


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--show", action="store_true", help="Print each question that was not answered rightly.")
    parser.add_argument("--with-national", action="store_true", help="Also load the NCES and Census files.")
    options = parser.parse_args()
    outcome_counts = Counter()
    with tempfile.TemporaryDirectory(prefix="compass-bench-") as home:
        os.environ.update(DJANGO_SETTINGS_MODULE="compass.settings", COMPASS_HOME=home)
        os.environ.update(DATABASE_URL="", REDIS_URL="", COMPASS_ANTHROPIC_API_KEY="")
        django.setup()
        load_data(options.with_national)
        for question in json.loads(options.questions.read_text()):
            response = run_conversation(question["turns"])
            outcome, reasons = grade_response(question["expect"], response)
            outcome_counts[outcome] += 1
            if options.show and outcome != CORRECT:
                print(f"{outcome}: {' | '.join(question['turns'])}")
                print(f"  {'; '.join(reasons)[:200]}\n  {response['reply'][:260]!r}\n")
    print_table(
        ["questions", CORRECT, NOT_ANSWERED, INCORRECT],
        [[outcome_counts.total(), *(outcome_counts[key] for key in (CORRECT, NOT_ANSWERED, INCORRECT))]],
    )


if __name__ == "__main__":
    main()
