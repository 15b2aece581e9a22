import csv
import io
import re

import pytest
from django.contrib import admin
from django.contrib.contenttypes.models import ContentType
from django.core.cache import caches
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from conversations import caching
from conversations.models import Agent, Membership
from evaluation.models import Criterion, Target
from tests.factories import create_agent_configuration, create_review_scenario, list_failed_conversations
from tests.support.urls import LIST_PAGE_NAMES, iter_static_paths, list_page_paths

admin.autodiscover()
pytestmark = pytest.mark.django_db


def read_csv_rows(response):
    return list(csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode("utf-8-sig"))))


@pytest.fixture
def sign_in_as(client, django_user_model):
    def sign_in(role, agent=None):
        user = django_user_model.objects.create(username=f"{role}-{agent}", is_staff=True)
        membership = Membership.objects.create(user=user, role=role)
        if agent:
            membership.agents.add(Agent.objects.get_or_create(slug=agent)[0])
        client.force_login(user)
        return client

    return sign_in


def test_query_counts_are_constant_for_all_pages_and_endpoints(admin_client):
    def count_queries_by_url(name, row_count):
        for index in range(row_count):
            create_agent_configuration(f"{name}-{index}")
        scenario = create_review_scenario(name, row_count)
        counts = []
        for url in [*iter_static_paths(), *list_page_paths(*scenario), *list_detail_paths(*scenario)]:
            caches[caching.CACHE_ALIAS].clear()  # Under load a slow count is cached, which would hide its queries.
            with CaptureQueriesContext(connection) as queries:
                response = admin_client.get(url)
                b"".join(response)
            assert response.status_code in (200, 403, 405), url
            counts.append((re.sub(r"\d+", "N", url), response.status_code, len(queries)))
        return counts

    admin_client.get("/admin/")
    ContentType.objects.get_for_models(*admin.site._registry)  # Fill the cache before counting queries.
    baseline_counts = count_queries_by_url("small", 1)
    assert baseline_counts == count_queries_by_url("large", 3)
    assert sum(status == 200 for _, status, _ in baseline_counts) > 100


def list_detail_paths(scorecard, live_conversation, item):
    trace, run = live_conversation.traces.last(), scorecard.run_id
    shared_paths = [f"conversations/{live_conversation.pk}/", f"punchlist/{item.pk}/", f"prompts/{trace.prompt_id}/"]
    shared_paths += [f"scorecards/{scorecard.pk}/{part}" for part in ("", "export/", "verify/")]
    page_paths = [f"conversations/{live_conversation.pk}/{part}" for part in ("preview/", "cases/", "erase/")]
    page_paths += [f"conversations/{live_conversation.pk}/evidence/?source=tools_called&source_id=all"]
    page_paths += [f"{name}/?format=csv" for name in LIST_PAGE_NAMES]
    newest_rows = {model._meta: model.objects.order_by("pk").last() for model in admin.site._registry}
    page_paths += [f"{meta.app_label}/{meta.model_name}/{row.pk}/change/" for meta, row in newest_rows.items() if row]
    endpoint_paths = [f"runs/{run}/", f"batches/{scorecard.run.batch_id}/", f"traces/{trace.pk}/"]
    return [f"/admin/{path}" for path in shared_paths + page_paths] + [
        f"/api/v1/{path}" for path in shared_paths + endpoint_paths
    ]


def test_list_pages_show_empty_state(admin_client):
    for name in LIST_PAGE_NAMES:
        assert "c-empty" in admin_client.get(f"/admin/{name}/").text, name
        assert read_csv_rows(admin_client.get(f"/admin/{name}/?format=csv")) == []


def test_home_page_shows_empty_state(admin_client):
    assert "Nothing has been recorded yet" in admin_client.get("/admin/").text


def test_recorded_text_is_escaped_in_html_and_csv(admin_client):
    text = '=1+1 <img src=x onerror="a()"> ![b](http://127.0.0.1:1/b)'
    scenario = create_review_scenario("odd", 1, text)
    for url in list_page_paths(*scenario):
        assert "<img" not in admin_client.get(url).text, url
    csv_rows_by_page = {name: read_csv_rows(admin_client.get(f"/admin/{name}/?format=csv")) for name in LIST_PAGE_NAMES}
    assert all(csv_rows_by_page.values())
    assert csv_rows_by_page["feedback"][0]["comment"] == csv_rows_by_page["punchlist"][0]["title"] == f"'{text}"
    assert csv_rows_by_page["scorecards"][0]["summary"].startswith("50.0%: 2 of 4 judged")


def test_csv_export_includes_all_pages_of_slice(admin_client):
    run = create_review_scenario("days", 3)[0].run
    rows = read_csv_rows(admin_client.get(f"/admin/conversations/?run={run.pk}&attempts=failed&format=csv&limit=2"))
    assert [int(row["id"]) for row in rows] == [conversation.pk for conversation in list_failed_conversations(run)]
    assert {row["classification"] for row in rows} == {"product_bug"}


def test_csv_export_is_empty_for_invalid_filter(admin_client):
    create_review_scenario("days", 3)
    assert read_csv_rows(admin_client.get("/admin/conversations/?run=x&format=csv")) == []


def test_admin_changelists_export_all_rows_without_credentials(admin_client):
    create_review_scenario("days", 1)
    Target.objects.create(
        agent=Agent.objects.first(), name="t", url="http://127.0.0.1:1/?k=s3cret", headers={"A": "s3cret"}
    )
    export_count = 0
    for model in admin.site._registry:
        if model.objects.exists():
            url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
            button = re.search(r'(?s)name="action" value="export_as_csv">.*?Export CSV', admin_client.get(url).text)[0]
            rows = read_csv_rows(admin_client.post(url, dict(re.findall(r'name="(\w+)" value="(\w+)"', button))))
            assert len(rows) == model.objects.count(), model
            assert re.search("s3cret|<a ", str(rows)) is None, model
            export_count += 1
    assert export_count >= 6


def test_admin_of_another_agent_cannot_read_or_write(sign_in_as):
    scorecard, live_conversation, item = scenario = create_review_scenario("days", 1, "a private remark")
    other_agent_client = sign_in_as("admin", "other")
    for url in list_page_paths(*scenario):
        response = other_agent_client.get(url)
        assert response.status_code == (404 if re.search(r"/\d+/|compare", url) else 200), url
        assert not re.search("leasing|private remark|days0", response.text), url
    for name in LIST_PAGE_NAMES:
        assert read_csv_rows(other_agent_client.get(f"/admin/{name}/?format=csv")) == [], name
    for url in list_action_paths(scorecard, live_conversation, item):
        assert other_agent_client.post(url, {"step": "judge"}).status_code == 404, url


def test_viewer_can_read_pages_but_not_submit_forms(sign_in_as):
    scenario = create_review_scenario("days", 1)
    viewer = sign_in_as("viewer")
    for url in list_page_paths(*scenario):
        response = viewer.get(url)
        assert response.status_code == (403 if "batches" in url else 200), url
        assert response.text.count('name="csrfmiddlewaretoken"') <= 1, url  # The logout form.
    assert {viewer.post(url).status_code for url in [*list_action_paths(*scenario), reverse("classify-many")]} == {403}


def list_action_paths(scorecard, live_conversation, item):
    pks_by_url_name = {
        "classify": live_conversation.pk,
        "replay": live_conversation.pk,
        "judge": live_conversation.pk,
        "second-opinion": live_conversation.verdicts.first().pk,
        "change-item": item.pk,
        "control-run": scorecard.run_id,
        "publish-run": scorecard.run_id,
        "start-run": scorecard.run.batch_id,
        "switch-criterion-on": Criterion.objects.first().pk,
    }
    return [reverse(name, args=[pk]) for name, pk in pks_by_url_name.items()]


@pytest.mark.parametrize(
    ("path", "title"), [("conversations/apikey/", "API keys"), ("conversations/", "Conversations"), ("", "Home")]
)
def test_navigation_marks_exactly_one_current_item(admin_client, path, title):
    assert re.findall(r'title="([^"]+)" aria-current', admin_client.get(f"/admin/{path}").text) == [title]
