import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversations.models import Conversation
from evaluation.reviews.agreement import calculate_kappa
from evaluation.runs.metrics import compute_figures, load_attempt_records
from tests.factories import (
    build_target_failing_on,
    create_finished_run,
)


def test_human_verdict_updates_snapshot_and_agreement_but_not_score(api, admin_client):
    run = create_finished_run(build_target_failing_on("Monday"))
    attempts = run.attempts.order_by("case", "number")
    for attempt, result in zip(attempts, ["fail", "pass", "pass", "pass", "fail"], strict=False):
        case_verdict = attempt.conversation.verdicts.get(layer="L4")
        for submitted_result in ("fail", result):
            assert (
                api.post(f"/api/v1/verdicts/{case_verdict.pk}/human/", {"result": submitted_result}).status_code == 201
            )
    [agreement] = api.get("/api/v1/agreement/").json()["results"]
    assert agreement["compared"] == 5
    assert agreement["agreed"] == 3
    assert agreement["false_passes"] == 1
    assert agreement["false_fails"] == 1
    assert agreement["kappa"] == pytest.approx((3 / 5 - 13 / 25) / (1 - 13 / 25))
    assert compute_figures(load_attempt_records(run)).failed == 2
    overruled_conversation = attempts[1].conversation
    assert Conversation.objects.get(pk=overruled_conversation.pk).snapshot.signal == "pass_signal"
    page = admin_client.get(overruled_conversation.get_absolute_url()).text
    assert "overrules" in page
    assert "agreed with this evaluator on 3 of 5" in page


@given(*[st.integers(0, 50)] * 4)
def test_calculate_kappa_matches_definition(passes, false_passes, false_fails, fails):
    total = passes + false_passes + false_fails + fails
    if total in (passes, fails):
        assert calculate_kappa(passes, false_passes, false_fails, fails) is None
        return
    judge_pass_rate, reviewer_pass_rate = (passes + false_passes) / total, (passes + false_fails) / total
    chance_agreement = judge_pass_rate * reviewer_pass_rate + (1 - judge_pass_rate) * (1 - reviewer_pass_rate)
    expected = ((passes + fails) / total - chance_agreement) / (1 - chance_agreement)
    assert calculate_kappa(passes, false_passes, false_fails, fails) == pytest.approx(expected, abs=1e-9)
