import io
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from django.core.management import CommandError, call_command

from conversations.ingestion.service import record_turns
from conversations.models import Conversation, Origin
from evaluation.models import Attempt, Run, Verdict
from tests.factories import (
    answer_correctly,
    build_batch_json,
    build_tool_step,
    build_turn_spec,
    build_turns,
    get_requested_day,
)

pytestmark = pytest.mark.django_db

TARGET_MODULE = __name__


def fail_on_sunday(request):
    print("A target may print.")
    return "No\x1b[2J <idea>." if get_requested_day(request) == "Sunday" else answer_correctly(request)


def raise_on_sunday(request):
    return {}["Sunday"] if get_requested_day(request) == "Sunday" else answer_correctly(request)


def book_before_checking_slots(request):
    return {
        "reply": "Tuesday it is.",
        "trace": {"steps": [build_tool_step("book", {}, "ok"), build_tool_step("open_slots", {}, "Tuesday")]},
    }


def run_command(*arguments):
    """Return the command's exit code, and its standard output or else its error message."""
    output = io.StringIO()
    try:
        call_command(*map(str, arguments), stdout=output, stderr=io.StringIO())
    except CommandError as error:
        return error.returncode, output.getvalue() or str(error)
    return 0, output.getvalue()


@pytest.fixture
def run_batch(tmp_path):
    (file := tmp_path / "tours.json").write_text(json.dumps(build_batch_json()))
    return lambda target, *extra_arguments: run_command(
        "run_batch", file, "--target", f"{TARGET_MODULE}:{target}", "--attempts", 2, *extra_arguments
    )


@pytest.mark.parametrize(
    ("target", "options", "exit_code"),
    [
        ("fail_on_sunday", [], 0),
        ("fail_on_sunday", ["--fail-under", "0.75"], 0),
        ("fail_on_sunday", ["--fail-under", "76%"], 1),
        ("raise_on_sunday", [], 3),
        ("raise_on_sunday", ["--fail-under", "0.9"], 3),
    ],
)
def test_run_batch_prints_json_for_every_exit_code(run_batch, target, options, exit_code):
    code, output = run_batch(target, "--json", *options)
    run = json.loads(output)
    assert code == exit_code
    assert run["cases"] == 4
    assert run["attempts"] == 8
    assert run["passed"] == 6
    assert run["build"] == ""
    assert isinstance(run["id"], str)


def test_run_batch_reports_failure_reason_and_location(run_batch, tmp_path):
    _, output = run_batch("fail_on_sunday", "--junit", tmp_path / "reports/junit.xml")
    case_file_url = Attempt.objects.filter(outcome="fail").earliest("number").conversation.get_absolute_url()
    assert "Expected the reply to contain “Sunday”, but it said “No\ufffd[2J <idea>.”" in output
    assert f"Look at: stage render, dimension selection, case file {case_file_url}" in output
    suite = ElementTree.parse(tmp_path / "reports/junit.xml").find("testsuite")
    assert suite.get("tests") == "4"
    assert suite.get("failures") == "1"
    assert suite.get("errors") == "0"
    assert "<idea>" in suite.find("testcase[@name='Sunday']/failure").get("message")


def test_run_batch_prints_target_traceback(run_batch):
    assert "    KeyError: 'Sunday'" in run_batch("raise_on_sunday")[1]


@pytest.fixture
def baseline(run_batch, tmp_path):
    """Return the path of the JSON of a passing run that is no longer in the database."""
    path = tmp_path / "baseline.json"
    path.write_text(run_batch("answer_correctly", "--json")[1])
    Run.objects.all().delete()
    return path


def test_run_batch_passes_when_equal_to_baseline(run_batch, baseline):
    assert run_batch("answer_correctly", "--baseline", baseline)[0] == 0


def test_run_batch_fails_when_worse_than_baseline(run_batch, baseline):
    code, output = run_batch("fail_on_sunday", "--baseline", baseline)
    assert code == 1
    assert "Broken: Sunday" in output


def test_run_batch_passes_within_baseline_tolerance(run_batch, baseline):
    assert run_batch("fail_on_sunday", "--baseline", baseline, "--tolerance", "0.25")[0] == 0


def test_run_batch_notes_model_judge_used_only_in_baseline(run_batch, baseline):
    baseline.write_text(baseline.read_text().replace('"read_by_a_judge":false', '"read_by_a_judge":true'))
    assert "A model judge read only the baseline" in run_batch("answer_correctly", "--baseline", baseline)[1]


def test_run_batch_fails_when_baseline_shares_no_case(run_batch, baseline):
    baseline.write_text(baseline.read_text().replace('"digest":"', '"digest":"other'))
    assert run_batch("answer_correctly", "--baseline", baseline)[0] == 1


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("absent", [], "cannot be loaded"),
        ("answer_correctly", ["--attempts", 0], "attempts: Input should be greater"),
        ("answer_correctly", ["--baseline", "absent.json"], "absent.json"),
        ("answer_correctly", ["--header-env", "X-Key=ABSENT_KEY"], "ABSENT_KEY is not set"),
        ("answer_correctly", ["--scenario", "absent"], "no cases of scenario"),
    ],
)
def test_run_batch_exits_2_on_invalid_input_without_creating_run(run_batch, target, options, message):
    code, output = run_batch(target, *options)
    assert code == 2
    assert message in output
    assert Run.objects.count() == 0


def test_verify_scorecards_detects_change_after_publishing_with_waiver(run_batch):
    run_id = json.loads(run_batch("fail_on_sunday", "--build", "b1", "--json")[1])["id"]
    assert run_command("publish_scorecard", run_id) == (
        1,
        f"run {run_id} needs a waiver with a reason: failed attempts that nobody has classified: 2",
    )
    assert "Waived by Ada" in run_command("publish_scorecard", run_id, "--waiver", "Known.", "--by", "Ada")[1]
    assert run_command("verify_scorecards")[0] == 0
    Attempt.objects.update(outcome="pass")
    assert run_command("verify_scorecards")[0] == 1


def test_publish_scorecard_exits_2_for_unknown_run():
    assert run_command("publish_scorecard", "x")[0] == 2


def test_judge_conversations_applies_imported_criteria_to_new_turns_only(tmp_path):
    (file := tmp_path / "criteria.yaml").write_text("- {slug: no-sorry, checks: [not_contains: sorry]}")
    assert run_command("import_criteria", file) == (0, "no-sorry v1: on\n")
    record_turns(
        build_turns([build_turn_spec("Sorry.")]) + build_turns([build_turn_spec("Yes.")], "c-2"), origin=Origin.IMPORTED
    )
    counts = json.loads(run_command("judge_conversations", "--json")[1])
    assert counts["judged"] == 2
    assert counts["failure"] == 1
    assert counts["unchecked"] == 1
    assert json.loads(run_command("judge_conversations", "--json")[1])["judged"] == 0

    record_turns(build_turns([build_turn_spec("Sorry, no.")], "c-2", first_number=2), origin=Origin.IMPORTED)
    counts = json.loads(run_command("judge_conversations", "--json")[1])
    assert counts["judged"] == 1
    assert counts["failure"] == 1


def test_import_run_reproduces_published_airline_figures(shared_data, admin_client):
    file = shared_data / "tau-bench-airline/gpt-4o-airline.json"
    run = json.loads(run_command("import_run", file, "--agent", "airline", "--json")[1])
    assert run["cases"] == 50
    assert run["attempts"] == 200
    assert run["passed"] == 84
    assert run["unjudged"] == 0
    assert [round(probability, 3) for probability in run["pass_k"].values()] == [0.420, 0.273, 0.220, 0.200]
    assert run["health"]["healthy"]
    attempts = list(Attempt.objects.select_related("case", "conversation").order_by("pk"))
    for attempt, record in zip(attempts, json.loads(file.read_text()), strict=True):
        assert record["info"]["task"]["instruction"] in attempt.case.expected
        assert (attempt.outcome == "pass") == (record["reward"] == 1)
    assert admin_client.get(attempts[0].conversation.get_absolute_url()).status_code == 200


def test_import_run_is_idempotent_for_tau2_results(shared_data):
    file = shared_data / "tau2-results/gpt-4.1-airline-sample.json"
    first, second = (json.loads(run_command("import_run", file, "--agent", "air", "--json")[1]) for _ in range(2))
    assert first["passed"] == 4
    assert first["attempts"] == 6
    assert second["id"] == first["id"]
    assert Conversation.objects.count() == 6
    assert "Purpose: Handle user persistently" in Attempt.objects.get(case__slug="task-6").case.expected


def test_import_run_counts_crashed_and_missing_trials_as_unjudged(tmp_path):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    trials = [
        {"task_id": 1, "trial": 0, "reward": 1.0, "traj": messages, "info": {"task": {"instruction": "Greet."}}},
        {"task_id": 1, "trial": 1, "reward": 0.0, "traj": [], "info": {"error": "rate limit"}},
        {"task_id": 2, "trial": 0, "reward": 0.0, "traj": messages},
    ]
    (file := tmp_path / "results.json").write_text(json.dumps([*trials, trials[0]]))
    assert run_command("import_run", file, "--agent", "a")[0] == 2
    assert Run.objects.count() == 0
    file.write_text(json.dumps(trials))
    run = json.loads(run_command("import_run", file, "--agent", "a", "--build", "b", "--json")[1])
    assert run["passed"] == 1
    assert run["failed"] == 1
    assert run["unjudged"] == 2
    assert Verdict.objects.filter(layer="L4").count() == 3
    assert run_command("publish_scorecard", run["id"], "--waiver", "Please.")[0] == 1


@pytest.mark.parametrize(
    ("cancelled_ids", "dimension", "reason"),
    [
        (["A"], "missing_action", 'a call to cancel with {"id": "B"}, but no such call succeeded'),
        (["C", "A"], "wrong_arguments", "input.id was “C”, not “B”"),
        (["A", "B", "C"], "extra_action", 'it also called cancel with {"id": "C"}'),
    ],
)
def test_import_run_names_action_that_differs_from_reference(tmp_path, cancelled_ids, dimension, reason):
    messages = [{"role": "user", "content": "Cancel both."}]
    for name in cancelled_ids:
        call = {"id": name, "type": "function", "function": {"name": "cancel", "arguments": json.dumps({"id": name})}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": name, "content": "ok"},
        ]
    actions = [{"name": "cancel", "kwargs": {"id": name}} for name in "AB"] + [{"name": "get_user", "kwargs": {}}]
    trial = {"task_id": 1, "reward": 0, "traj": [*messages, {"role": "assistant", "content": "Done."}]}
    (file := tmp_path / "results.json").write_text(json.dumps([trial | {"info": {"task": {"actions": actions}}}]))
    [failure] = json.loads(run_command("import_run", file, "--agent", "a", "--json")[1])["failures"]
    assert failure["failed_dimension"] == dimension
    assert reason in failure["reason"]


def test_documented_criteria_and_batch_examples_run_together(tmp_path):
    for page in ("criteria", "runs"):
        markdown = (Path(__file__).parents[2] / f"docs/{page}.md").read_text()
        (tmp_path / f"{page}.yaml").write_text(markdown.partition("```yaml")[2].partition("```")[0])
    assert run_command("import_criteria", tmp_path / "criteria.yaml")[0] == 0
    code, output = run_command(
        "run_batch",
        tmp_path / "runs.yaml",
        "--target",
        f"{TARGET_MODULE}:book_before_checking_slots",
        "--fail-under",
        1,
    )
    assert code == 1
    assert "Expected open_slots before book, but the order was" in output
