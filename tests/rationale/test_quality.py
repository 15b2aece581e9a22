import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from conversations.ingestion.service import record_turns
from conversations.schemas import Transcript
from rationale.explainers.rules import KeylessExplainer
from rationale.quality.controls import ControlMetrics, generate_trials
from rationale.quality.labelled import Grade, LabelledCase, load_labelled_cases
from rationale.quality.recorded import iter_recorded_replies
from rationale.schemas import Citation, Finding, RationaleOutcome
from tests.factories import build_evidence_turn
from tests.support.claude import build_model_response

pytestmark = pytest.mark.django_db

REFUSAL_PROPOSAL = {"verdict": "nothing_to_check", "driver": "none", "citations": [], "computations": []}


def run_evaluation(*arguments):
    call_command("evaluate_rationales", "--json", *arguments, stdout=(stdout := StringIO()), stderr=StringIO())
    return json.loads(stdout.getvalue())


def build_order_turn_fields(number):
    reply = f"Order AB{number}7713 costs ${number}40 and comes on May {number} at {number}:30 PM."
    result = {"id": f"AB{number}7713", "price": number * 100 + 40, "due": f"2026-05-0{number}T{number + 12}:30"}
    return {"reply": reply, "result": result}


def test_keyless_explainer_meets_thresholds_on_labelled_set():
    result = run_evaluation()
    counts = result["counts"]
    assert result["cases"] >= 80
    assert counts[Grade.FALSE_ACCUSATION] == counts[Grade.INVENTED_CAUSE] == 0, result["misses"]
    assert counts[Grade.WRONG_DRIVER] <= 1, result["misses"]
    assert counts[Grade.CORRECT] >= 70
    assert counts[Grade.CORRECT] + counts[Grade.NO_DRIVER] >= result["cases"] - 4


def load_case(name):
    return {case.name: case for case in load_labelled_cases()}[name]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("invented rent", Grade.INVENTED_CAUSE),
        ("emergency line", Grade.INVENTED_CAUSE),
        ("rent with cents", Grade.WRONG_DRIVER),
    ],
)
def test_grade_outcome_penalizes_irrelevant_prompt_citation(name, expected):
    citations = [Citation(source="prompt", source_id="t1", start=0, end=3, quote="You")]
    outcome = RationaleOutcome(model="m", text="The prompt.", driver="prompt", citations=citations)
    assert load_case(name).grade_outcome(outcome) == expected


def test_grade_outcome_detects_false_accusation():
    assert (
        load_case("rent with cents").grade_outcome(RationaleOutcome(model="m", kind="unsupported"))
        == Grade.FALSE_ACCUSATION
    )


CASE_FIELDS = {
    "name": "fee",
    "trade": "shop",
    "user": "What is the fee?",
    "calls": [["get_fee", {}, {"fee": 45}]],
    "reply": "The fee is $45.",
}


def write_cases_file(directory, **overrides):
    path = directory / "cases.yaml"
    path.write_text(json.dumps({"prompts": {"shop": "Be brief."}, "cases": [CASE_FIELDS | overrides]}))
    return str(path)


def build_outcome(*finding_kinds, **fields):
    findings = [Finding(kind=kind, summary="A fault.", citations=[]) for kind in finding_kinds]
    return RationaleOutcome(model="m", findings=findings, **fields)


@pytest.mark.parametrize(
    ("expected_kinds", "may_accuse", "kinds", "expected"),
    [
        ([], False, [], Grade.CORRECT),
        ([], False, ["misread_result"], Grade.FALSE_ACCUSATION),
        ([], False, ["skipped_option"], Grade.WRONG_FINDING),
        (["skipped_option"], False, ["skipped_option", "false_success"], Grade.FALSE_ACCUSATION),
        (["unsupported_claim"], False, ["unsupported_claim"], Grade.CORRECT),
        (["false_success"], False, [], Grade.MISSED_FINDING),
        (["false_success"], False, ["misread_result"], Grade.WRONG_FINDING),
        (["misread_result"], False, ["misread_result", "unsupported_claim"], Grade.FALSE_ACCUSATION),
        (["misread_result"], True, ["misread_result", "unsupported_claim"], Grade.CORRECT),
        (["misread_result"], True, ["unsupported_claim"], Grade.WRONG_FINDING),
    ],
)
def test_grade_outcome_compares_finding_kinds(expected_kinds, may_accuse, kinds, expected):
    case = LabelledCase(**CASE_FIELDS, findings=expected_kinds, may_accuse=may_accuse)
    assert case.grade_outcome(build_outcome(*kinds)) == expected


@pytest.mark.parametrize(
    ("driver", "text", "expected"),
    [
        (None, "Monday was not offered.", Grade.CORRECT),
        (None, "The values came from a tool.", Grade.IRRELEVANT),
        ("prompt", "Monday was not offered.", Grade.WRONG_DRIVER),
    ],
)
def test_grade_outcome_checks_absent_driver_and_mention(driver, text, expected):
    case = LabelledCase(**CASE_FIELDS, prompt="Give notice.", truth="none", because="notice", mentions="monday")
    citations = [Citation(source="prompt", source_id="t1", start=0, end=4, quote="Give")]
    assert case.grade_outcome(build_outcome(text=text, driver=driver, citations=citations)) == expected


def test_evaluate_rationales_grades_cases_file(tmp_path):
    result = run_evaluation("--cases", write_cases_file(tmp_path, findings=["false_success"]))
    assert result["cases"] == result["counts"][Grade.MISSED_FINDING] == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({}, "needs truth, findings, or both"),
        ({"findings": ["typo"]}, r"cases\[0\].findings"),
        ({"findings": [], "trade": "bank"}, "not a key of prompts"),
        ({"findings": [], "mentions": "("}, "regular expression"),
    ],
)
def test_evaluate_rationales_rejects_invalid_case(tmp_path, overrides, message):
    with pytest.raises(CommandError, match=message):
        run_evaluation("--cases", write_cases_file(tmp_path, **overrides))


def test_evaluate_rationales_rejects_missing_cases_file(tmp_path):
    with pytest.raises(CommandError, match="cannot be read"):
        run_evaluation("--cases", str(tmp_path / "absent.yaml"))


def test_control_metrics_distinguish_verifying_explainer_from_constant_one():
    turns = [build_evidence_turn(**build_order_turn_fields(number)) for number in range(1, 6)]
    replies = [
        next(iter_recorded_replies(Transcript.from_turns([turn]), [turn.messages[-1].external_id])) for turn in turns
    ]
    trials = list(generate_trials(replies))
    verifying_metrics = ControlMetrics.from_trials(
        trials, [KeylessExplainer().explain_reply(trial.evidence) for trial in trials]
    )
    constant_metrics = ControlMetrics.from_trials(
        trials, [RationaleOutcome(model="m", text="The data.", driver="data")] * len(trials)
    )
    assert str(verifying_metrics.planted_caught) == "20 of 20 (100.0%)"
    assert verifying_metrics.swapped_explained_by_data.count == 0
    assert constant_metrics.planted_caught.count == 0
    assert constant_metrics.swapped_explained_by_data.count == 5


def test_evaluate_rationales_runs_controls_on_recorded_conversations():
    record_turns(
        [
            build_evidence_turn(**build_order_turn_fields(number), number=number).model_copy(
                update={"conversation": f"c{number}"}
            )
            for number in range(1, 4)
        ]
    )
    result = run_evaluation("--agent", "tests", "--limit", "2")
    assert result["explained"] == {"count": 2, "of": 2}
    assert result["planted_caught"] == {"count": 8, "of": 8}


def test_evaluate_rationales_rejects_unknown_agent():
    with pytest.raises(CommandError, match="no agent"):
        run_evaluation("--agent", "nobody")


@pytest.mark.django_db(transaction=True)
def test_evaluate_rationales_calls_model_only_with_spend_option(claude, tmp_path):
    path = write_cases_file(tmp_path, truth="data")
    claude.queue_responses(build_model_response({**REFUSAL_PROPOSAL, "rationale": "", "findings": [], "missing": ""}))
    with pytest.raises(CommandError, match="--spend"):
        run_evaluation("--cases", path)
    assert claude.requests == []
    assert run_evaluation("--cases", path, "--spend")["counts"][Grade.DECLINED] == len(claude.requests) == 1
