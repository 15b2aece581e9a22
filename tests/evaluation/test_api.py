import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from conversations.models import Conversation
from evaluation.models import Case, Target, Verdict
from evaluation.scorecards.publication import publish_scorecard
from tests.factories import build_batch_json, create_batch, create_finished_run
from tests.support.turns import build_turn_json

pytestmark = pytest.mark.django_db

LIST_ENDPOINTS = ["scenarios", "cases", "batches", "targets", "runs", "attempts", "scorecards", "verdicts", "snapshots"]

TARGET = {
    "agent": "leasing",
    "name": "staging",
    "url": "http://127.0.0.1/chat?key=s3cret",
    "headers": {"X-Key": "s3cret"},
}


def create_published_run_and_target(api, name):
    criteria = [{"slug": "own", "checks": ["not_empty"]}]
    run = create_finished_run(
        batch=create_batch(["Monday"], slug=name, scenarios=[{"slug": name}], criteria=criteria), attempts=1
    )
    publish_scorecard(run, published_by="Ada")
    return run, api.post("/api/v1/targets/", {**TARGET, "name": name}).json()


def test_criterion_preview_stores_no_verdicts(api):
    api.post("/api/v1/turns/", build_turn_json())
    spec = {"slug": "day", "checks": [{"contains": "Monday"}]}
    [verdict] = api.post("/api/v1/criteria/try/", spec).json()["verdicts"]
    assert verdict["result"] == "fail"
    assert Verdict.objects.count() == 0


def test_create_criterion_versions_only_content_changes(api):
    spec = {"slug": "day", "checks": [{"contains": "Monday"}]}
    changes = [{}, {"active": False}, {"required": True}]
    assert [api.post("/api/v1/criteria/", spec | change).json()["version"] for change in changes] == [1, 1, 2]


def test_create_criterion_requires_checks_or_instruction(api):
    assert "either checks or an instruction" in api.post("/api/v1/criteria/", {"slug": "none"}).json()["detail"]


def start_run(api):
    batch = api.post("/api/v1/batches/", build_batch_json()).json()
    target = api.post("/api/v1/targets/", TARGET).json()
    return api.post("/api/v1/runs/", {"batch_id": batch["id"], "target_id": target["id"], "attempts": 2})


def test_create_run_returns_initial_progress(api):
    response = start_run(api)
    assert response.status_code == 201
    assert response.json()["progress"] == {"attempts": 8, "answered": 0, "judged": 0}


def test_cancel_and_resume_update_run_status(api):
    path = f"/api/v1/runs/{start_run(api).json()['id']}/"
    assert api.post(f"{path}cancel/").json()["status"] == "cancelled"
    assert api.post(f"{path}resume/").json()["status"] == "queued"


def test_create_scorecard_rejects_unfinished_run(api):
    assert api.post("/api/v1/scorecards/", {"run_id": start_run(api).json()["id"]}).status_code == 409


def test_target_responses_omit_credentials(api):
    responses = [api.post("/api/v1/targets/", TARGET), api.get("/api/v1/targets/")]
    assert not any(b"s3cret" in response.content for response in responses)


def test_target_update_keeps_headers_for_same_url(api):
    api.post("/api/v1/targets/", TARGET)
    api.post("/api/v1/targets/", {**TARGET, "headers": None, "model": "m"})
    assert Target.objects.get().headers == TARGET["headers"]


def test_target_update_clears_headers_for_new_url(api):
    api.post("/api/v1/targets/", TARGET)
    api.post("/api/v1/targets/", {**TARGET, "headers": None, "url": "http://127.0.0.1/other"})
    assert Target.objects.get().headers == {}


def test_target_list_requires_admin_scope(key_client):
    assert key_client("read", "review").get("/api/v1/targets/").status_code == 403


@pytest.mark.parametrize("url", ["os:getcwd", "file:///tmp/x", "http://user:word@127.0.0.1/", "http://[bad"])
def test_create_target_rejects_invalid_url(api, url):
    assert api.post("/api/v1/targets/", {**TARGET, "url": url}).status_code == 400


def test_restricted_key_lists_no_rows_of_other_agents(api, key_client):
    create_published_run_and_target(api, "a")
    restricted_client = key_client("admin", agent="other")
    for endpoint in LIST_ENDPOINTS:
        assert api.get(f"/api/v1/{endpoint}/").json()["results"] != []
        assert restricted_client.get(f"/api/v1/{endpoint}/").json()["results"] == []
    assert {criterion["batch_slug"] for criterion in restricted_client.get("/api/v1/criteria/").json()["results"]} == {
        ""
    }


def test_restricted_key_cannot_reference_rows_of_other_agents(api, key_client):
    run, target = create_published_run_and_target(api, "a")
    restricted_client = key_client("admin", agent="other")
    batch = restricted_client.post("/api/v1/batches/", build_batch_json(agent=None)).json()
    responses = [
        restricted_client.post("/api/v1/batches/", build_batch_json()),
        restricted_client.post("/api/v1/runs/", {"batch_id": batch["id"]}),
        restricted_client.post("/api/v1/runs/", {"batch_id": batch["id"], "target_id": target["id"]}),
        restricted_client.post("/api/v1/scorecards/", {"run_id": run.pk}),
        restricted_client.get(f"/api/v1/runs/{run.pk}/compare/?baseline={run.pk}"),
        restricted_client.post(
            f"/api/v1/conversations/{Conversation.objects.get().pk}/judge/", {"case_id": Case.objects.last().pk}
        ),
    ]
    assert batch["agent"] == "other"
    assert [response.status_code for response in responses] == [403, 403, 400, 400, 404, 404]


def test_list_query_count_is_constant(api):
    def count_queries():
        with CaptureQueriesContext(connection) as captured:
            assert {api.get(f"/api/v1/{name}/").status_code for name in [*LIST_ENDPOINTS, "criteria"]} == {200}
        return len(captured)

    create_published_run_and_target(api, "a")
    count_queries()  # The first request also fills caches.
    baseline_count = count_queries()
    create_published_run_and_target(api, "b")
    assert count_queries() == baseline_count


def test_compare_runs_counts_unchanged_cases(api):
    baseline_run, _ = create_published_run_and_target(api, "a")
    candidate_run, _ = create_published_run_and_target(api, "b")
    assert api.get(f"/api/v1/runs/{candidate_run.pk}/compare/?baseline={baseline_run.pk}").json()["unchanged"] == 1
