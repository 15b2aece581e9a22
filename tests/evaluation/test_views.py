import html
import re
from collections import Counter

import pytest
from django.urls import reverse

from conversations.ingestion.service import record_turns
from conversations.schemas import Turn
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.models import Attempt, Run, Scorecard, Target, Verdict
from evaluation.reviews.feedback import FeedbackInput, record_feedback
from evaluation.runs.stored_figures import load_run_figures
from evaluation.scorecards.publication import publish_scorecard
from tests.factories import (
    UNGROUNDED_REPLY,
    answer_correctly,
    build_target_failing_on,
    build_turn,
    create_batch,
    create_finished_run,
    create_judged_conversation,
    get_requested_day,
    list_failed_conversations,
)
from tests.support.turns import build_turn_json

pytestmark = pytest.mark.django_db


def create_mixed_outcome_run():
    """Create a run in which Monday passes, Tuesday fails, Friday passes 1 of 3 attempts and Sunday raises on 2."""
    request_counts = Counter()

    def build_response(request):
        request_counts[day := get_requested_day(request)] += 1
        if day == "Sunday" and request_counts[day] > 1:
            raise RuntimeError
        return (
            "No idea."
            if day == "Tuesday" or (day == "Friday" and request_counts[day] > 1)
            else answer_correctly(request)
        )

    return create_finished_run(build_response, attempts=3, concurrency=1)


def test_scorecard_links_list_exactly_the_counted_attempts(admin_client):
    run = create_mixed_outcome_run()
    page = admin_client.get(
        reverse("scorecard", args=[publish_scorecard(run, published_by="qa", waiver="known").pk])
    ).text
    attempts_by_link_text = {}
    for query, link_text in re.findall(r'href="/admin/conversations/\?([^"]+)"[^>]*>(.*?)</a>', page):
        results = admin_client.get(f"/api/v1/conversations/?{html.unescape(query)}").json()["results"]
        attempts = Attempt.objects.filter(conversation__in=[row["id"] for row in results])
        link_text = re.sub("<span.*</span> ", "", link_text)
        attempts_by_link_text[link_text] = sorted(attempts.values_list("case__slug", "outcome"))
        if count_match := re.match(r"(\d+)(?: passed| failed| unjudged| attempts| judged| without|$)", link_text):
            assert len(results) == int(count_match[1]), link_text
    assert attempts_by_link_text["5 failed"] == [("Friday", "fail")] * 2 + [("Tuesday", "fail")] * 3
    assert attempts_by_link_text["2 unjudged"] == attempts_by_link_text["2 without"] == [("Sunday", "error")] * 2
    assert {case for case, _ in attempts_by_link_text["1 flaky case"]} == set(load_run_figures(run).flaky) == {"Friday"}
    assert len(attempts_by_link_text["50%"]) == 10
    assert len(attempts_by_link_text["pass^3 33.3%"]) == 9
    assert "Published with a waiver" in page


def test_scorecard_export_has_no_external_resources_or_recorded_text(admin_client):
    scorecard = publish_scorecard(create_mixed_outcome_run(), published_by="qa", waiver="known")
    exported = admin_client.get(f"/api/v1/scorecards/{scorecard.pk}/export/", HTTP_ACCEPT="text/html").text
    assert not re.search(r'<script|<link|src=|url\(|hx-|href="/|No idea', exported)
    assert scorecard.content_hash in exported
    assert "fits its hash" in exported


def test_verification_page_reports_changed_attempts(admin_client):
    scorecard = publish_scorecard(create_mixed_outcome_run(), published_by="qa", waiver="known")
    scorecard.run.attempts.filter(outcome="fail").update(outcome="pass")
    assert "Does not verify" in admin_client.get(reverse("scorecard-verify", args=[scorecard.pk])).text


def test_run_page_blocks_publication_until_failures_are_classified(admin_client):
    run = create_finished_run(build_target_failing_on("Monday"))
    assert "Classify 2 failures" in admin_client.get(run.get_absolute_url()).text
    response = admin_client.post(
        reverse("publish-run", args=[run.pk]), HTTP_REFERER=run.get_absolute_url(), follow=True
    )
    assert "needs a waiver" in response.text
    assert Scorecard.objects.count() == 0
    form_data = {"classification": "expected_limitation", "whole": "on"}
    admin_client.post(f"{reverse('classify-many')}?run={run.pk}&attempts=unclassified", form_data)
    assert "Ready to publish" in admin_client.get(run.get_absolute_url()).text
    assert admin_client.post(reverse("publish-run", args=[run.pk])).url == f"/admin/scorecards/{run.scorecard.pk}/"


def test_run_forms_start_cancel_and_resume_run(admin_client):
    batch = create_batch()
    target = Target.objects.create(agent=batch.agent, name="staging", url="http://127.0.0.1:1/")
    start_url = reverse("start-run", args=[batch.pk])
    for invalid_data in ({"attempts": 2}, {"attempts": 0, "target": target.pk}):
        admin_client.post(start_url, invalid_data)
    assert not Run.objects.exists()
    page = admin_client.post(start_url, {"attempts": 2, "target": target.pk, "build": "b7"}, follow=True).text
    assert "0 of 8 answered" in page
    assert "Unhealthy" not in page
    assert "between" not in page.split("<main")[1]
    run = Run.objects.get(build="b7")
    for step, status in [("cancel", "cancelled"), ("resume", "queued")]:
        assert admin_client.post(reverse("control-run", args=[run.pk]), {"step": step}, follow=True).status_code == 200
        assert Run.objects.get().status == status


def test_comparison_page_links_broken_and_fixed_attempts(admin_client):
    before = create_finished_run(build_target_failing_on("Friday"))
    after = create_finished_run(build_target_failing_on("Monday"))
    page = admin_client.get(f"{reverse('compare-runs')}?baseline={before.pk}&run={after.pk}").text
    broken, fixed = page.split("Broken: 1")[1].split("Fixed: 1")
    assert list_failed_conversations(after)[0].get_absolute_url() in broken
    assert list_failed_conversations(before)[0].get_absolute_url() in fixed


def test_comparison_page_returns_404_for_invalid_run_id(admin_client):
    assert admin_client.get(f"{reverse('compare-runs')}?baseline=x").status_code == 404


def test_criterion_preview_stores_no_verdict_and_allows_activation(admin_client):
    create_judged_conversation(build_turn())
    create_judged_conversation(build_turn(conversation="c-2", reply=UNGROUNDED_REPLY))
    criterion = save_criterion(CriterionSpec(slug="no-prices", checks=[{"not_contains": "$"}], active=False))
    page = admin_client.get(reverse("try-criterion", args=[criterion.pk])).text
    assert "<strong>1 failed</strong>, 1 passed" in page
    assert not Verdict.objects.filter(criterion=criterion).exists()
    admin_client.post(reverse("switch-criterion-on", args=[criterion.pk]))
    criterion.refresh_from_db()
    assert criterion.active


def test_home_page_counts_match_linked_lists(admin_client):
    for index in range(3):
        create_judged_conversation(build_turn(conversation=f"c{index}", reply=UNGROUNDED_REPLY, is_test=index == 2))
    create_judged_conversation(build_turn())
    home_page, today = admin_client.get("/admin/"), admin_client.get("/api/v1/today/").json()
    assert today["unsupported"]["count"] == 2
    assert today["queue"]["families"][0]["conversations"] == 3
    assert today["coverage"]["visited"] == today["coverage"]["replies"] == 3
    links = re.findall(r'href="/admin/conversations/\?([^"]+)">(\d+)</a>', home_page.text)
    assert len(links) >= 2
    for query, count in links:
        assert len(admin_client.get(f"/api/v1/conversations/?{html.unescape(query)}").json()["results"]) == int(count)


def test_human_verdict_keeps_sentence_or_names_overruling_reviewer(admin_client):
    conversation = create_judged_conversation(build_turn(reply=UNGROUNDED_REPLY))
    failure = conversation.verdicts.get(result="fail")
    for result, sentence in [("fail", failure.reason), ("pass", "admin overruled the evaluator, and passed this.")]:
        admin_client.post(reverse("second-opinion", args=[failure.pk]), {"result": result})
        assert (
            admin_client.get(conversation.get_absolute_url())
            .context["case_file"]
            .judgment.sentence.startswith(sentence)
        )


def test_human_verdict_on_case_fit_shows_reason(admin_client):
    attempt = list_failed_conversations(create_finished_run(build_target_failing_on("Monday")))[0]
    case_verdict = attempt.verdicts.get(layer="L4")
    admin_client.post(
        reverse("second-opinion", args=[case_verdict.pk]), {"result": "pass", "reason": "The case is wrong."}
    )
    assert "and passed this: The case is wrong." in admin_client.get(attempt.get_absolute_url()).text


def test_classify_redirects_to_list_after_last_unjudged_conversation(admin_client):
    first, second = (turn.conversation for turn in record_turns([build_turn(conversation=name) for name in "ab"]).turns)
    redirect_urls = [
        admin_client.post(reverse("classify", args=[conversation.pk]), {"classification": "correct_verdict"}).url
        for conversation in (second, first)
    ]
    assert redirect_urls == [f"{first.get_absolute_url()}?all&previous={second.pk}", "/admin/conversations/?"]


def create_downvoted_conversation():
    second_turn = build_turn_json(2, reply="There is none.")
    second_turn["messages"][0]["content"] = "And a garage?"
    conversation = create_judged_conversation(build_turn(), Turn.model_validate(second_turn))
    record_feedback(conversation, conversation.messages.last(), FeedbackInput(rating="down"))
    return conversation


def test_case_file_page_shows_question_of_downvoted_reply(admin_client):
    conversation = create_downvoted_conversation()
    assert admin_client.get(conversation.get_absolute_url()).context["case_file"].assignment.ask == "And a garage?"


def test_repeated_replay_submission_keeps_checks(admin_client):
    conversation = create_downvoted_conversation()
    for form in ({"contains": "garage"}, {}):
        admin_client.post(reverse("replay", args=[conversation.pk]), form)
    assert conversation.replays.get().checks == [{"contains": "garage"}]
