import pytest
from django.contrib import admin
from django.db.models import ProtectedError

from conversations.exceptions import CompassError
from conversations.models import Conversation
from evaluation.batches.schemas import CaseSpec
from evaluation.batches.services import add_case, erase_replay_cases
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.models import Attempt, Batch, Case, Criterion, Review, Run, Scorecard, Verdict
from evaluation.runs.services import rejudge_run
from evaluation.scorecards.publication import PublicationError, get_scorecard_history, publish_scorecard
from evaluation.scorecards.verification import calculate_content_hash, verify_scorecard
from tests.factories import (
    answer_correctly,
    build_target_failing_on,
    create_batch,
    create_finished_run,
    get_requested_day,
)

pytestmark = pytest.mark.django_db


@pytest.fixture
def scorecard():
    return publish_scorecard(
        create_finished_run(build_target_failing_on("Sunday")), published_by="Ada", waiver="Known."
    )


@pytest.mark.parametrize(
    ("create_run", "reason"),
    [
        (lambda: create_finished_run(batch=create_batch(kind="dimension")), "not scorecard"),
        (lambda: create_finished_run(cases=["Monday"]), "1 of the batch's 4 cases"),
        (lambda: create_finished_run(build=" "), "no build"),
        (lambda: Criterion.objects.update(active=False) and create_finished_run(), "no criteria"),
        (lambda: (run := create_finished_run()).attempts.first().delete() and run, "1 of its 8 attempts"),
        (
            lambda: (
                (run := create_finished_run(build_target_failing_on("Sunday"))).attempts.update(outcome="pass") and run
            ),
            "disagrees",
        ),
    ],
)
def test_publish_scorecard_rejects_diagnostic_run_despite_waiver(create_run, reason):
    with pytest.raises(PublicationError, match=reason):
        publish_scorecard(create_run(), published_by="Ada", waiver="Please.")


def test_publish_scorecard_requires_classified_failures_without_waiver():
    run = create_finished_run(build_target_failing_on("Sunday"))
    with pytest.raises(PublicationError, match="classified: 2"):
        publish_scorecard(run, published_by="Ada", waiver=" ")
    for attempt in run.attempts.filter(outcome="fail"):
        Review.objects.create(conversation=attempt.conversation, classification="product_bug", reviewer="Ada")
    assert publish_scorecard(run, published_by="Ada").waived == []


def test_publish_scorecard_records_waiver_and_other_run_count():
    create_finished_run()
    run = create_finished_run(
        lambda request: answer_correctly(request) if get_requested_day(request) != "Sunday" else 1 / 0
    )
    scorecard = publish_scorecard(run, published_by="Ada", waiver="The calendar was down.")
    assert scorecard.published_by == "Ada"
    assert scorecard.waiver_reason == "The calendar was down."
    assert scorecard.other_runs == 1
    assert "unhealthy" in scorecard.waived[0]
    assert "2 unjudged" in scorecard.figures["summary"]


def test_publish_scorecard_is_idempotent(scorecard):
    assert publish_scorecard(scorecard.run, published_by="Bo") == scorecard


def test_scorecard_history_includes_only_same_batch(scorecard):
    publish_scorecard(create_finished_run(batch=create_batch(slug="other")), published_by="Ada")
    later_scorecard = publish_scorecard(
        create_finished_run(batch=create_batch(["Monday"]), build="b2"), published_by="Ada"
    )
    assert list(get_scorecard_history(later_scorecard)) == [scorecard, later_scorecard]


def test_scorecard_is_immutable_through_models_api_and_admin(scorecard, api):
    path = f"/api/v1/scorecards/{scorecard.pk}/"
    original_json = api.get(path).json()
    for mutate in (scorecard.save, scorecard.delete, lambda: rejudge_run(scorecard.run)):
        with pytest.raises(CompassError):
            mutate()
    with pytest.raises(ProtectedError):
        scorecard.run.delete()
    assert {send(path).status_code for send in (api.put, api.patch, api.delete)} == {405}
    assert api.post(f"/api/v1/runs/{scorecard.run_id}/judge-again/").status_code == 409
    assert not any(map(admin.site.is_registered, (Scorecard, Run, Attempt, Verdict)))
    create_batch(cases=[{"id": "Sunday", "turns": ["Changed?"], "checks": ["not_empty"]}], kind="dimension")
    save_criterion(CriterionSpec(slug="empty-reply", checks=[{"contains": "x"}]))
    Criterion.objects.update(active=False)
    assert api.get(path).json() == original_json
    assert api.get(f"{path}verify/").json() == {"verified": True, "problems": []}


def remove_waiver_and_rehash():
    Scorecard.objects.update(waiver_reason="", waived=[])
    Scorecard.objects.update(content_hash=calculate_content_hash(Scorecard.objects.get()))


@pytest.mark.parametrize(
    "tamper",
    [
        lambda: Attempt.objects.filter(outcome="fail").update(outcome="pass"),
        lambda: Attempt.objects.filter(outcome="fail").delete(),
        lambda: Attempt.objects.update(trace="whole"),
        lambda: Verdict.objects.filter(layer="L4", result="fail").update(result="pass"),
        lambda: Verdict.objects.filter(layer="L4").delete(),
        lambda: Case.objects.filter(slug="Sunday").update(checks=[]),
        lambda: Criterion.objects.update(required=True),
        lambda: Run.objects.update(build="b9"),
        lambda: Batch.objects.update(version=7),
        remove_waiver_and_rehash,
        lambda: Scorecard.objects.update(waiver_reason=""),
        lambda: Scorecard.objects.update(figures={**Scorecard.objects.get().figures, "score": 1.0}),
    ],
)
def test_verify_scorecard_detects_direct_database_change(scorecard, tamper):
    assert verify_scorecard(Scorecard.objects.get()) == []
    tamper()
    assert verify_scorecard(Scorecard.objects.get())


def test_verify_scorecard_passes_after_erasing_conversations_and_replay_cases(scorecard):
    source = Conversation.objects.first()
    spec = CaseSpec(id="replay", turns=["Is Zebulon free?"], checks=[{"contains": "Zebulon"}])
    add_case(spec, source.agent, "tours", source=source)
    later_scorecard = publish_scorecard(create_finished_run(batch=Batch.objects.get(current=True)), published_by="Ada")
    assert len(erase_replay_cases([source.pk])) == 2
    Conversation.objects.all().delete()
    assert [verify_scorecard(stored_scorecard) for stored_scorecard in Scorecard.objects.all()] == [[], []]
    assert Batch.objects.get(current=True).cases.count() == 4
    assert "Zebulon" not in str(
        [later_scorecard.manifest, later_scorecard.figures, *Case.objects.values(), *Attempt.objects.values()]
    )
