"""Search, erasure and retention on PostgreSQL with Redis and a real worker. The tests share one install."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.factories import build_marked_turn_json
from tests.support import browser
from tests.support.dependencies import require_program
from tests.support.install import FAST_TIMER_SETTINGS, Install
from tests.support.polling import wait_until
from tests.support.servers import Redis
from tests.support.turns import build_turn_json


@pytest.fixture(scope="module")
def install(tmp_path_factory, postgres, postgresql_template):
    require_program(shutil.which("redis-server"), "Redis")
    settings = {**FAST_TIMER_SETTINGS, "DATABASE_URL": postgres.create_database(postgresql_template)}
    with Redis() as redis, Install(tmp_path_factory.mktemp("home"), REDIS_URL=redis.build_url(), **settings) as install:
        yield install.start()


def send_shared_conversation(install, external_id, marker, first_turn_age=timedelta()):
    """Send a turn that holds `marker`, then another person's turn that has it as history, and wait for their Whys."""
    first_turn = build_marked_turn_json(marker, conversation=external_id)
    for message in first_turn["messages"]:
        message["created_at"] = (datetime.now(UTC) - first_turn_age).isoformat()
    second_turn = build_turn_json(2, external_id, reply="It is $450.", end_user="bob")
    second_turn["trace"]["history"] = first_turn["messages"]
    install.send_turns([first_turn, second_turn])
    install.wait_until_settled()


def fetch_stored_text(install, external_id):
    case_file = install.fetch_case_file(external_id)
    return str(case_file) + install.http.get(f"/api/v1/traces/?conversation={case_file['id']}").text


def count_search_results(page, install, query):
    page.goto(f"{install.url}/admin/conversations/")
    page.fill("input[name=search]", query)
    with page.expect_navigation():
        page.press("input[name=search]", "Enter")
    return page.locator("input[name=conversation]").count()


def test_erasure_page_removes_end_user_from_search_and_case_file(install, page):
    send_shared_conversation(install, external_id := "erased", "zyzzyva")
    browser.sign_in(page, install)
    assert count_search_results(page, install, "zyzzyva") == 1

    page.goto(f"{install.url}/admin/erase/")
    page.fill("input[name=end_user]", "user-zyzzyva")
    page.get_by_role("button", name="Find their conversations").click()
    page.get_by_text("Only their turns").wait_for()
    page.get_by_role("button", name="Erase their turns in 1 conversation").click()
    page.get_by_text("Erased their turns in 1 shared conversation.").wait_for()

    assert count_search_results(page, install, "zyzzyva") == 0
    assert count_search_results(page, install, external_id) == 1
    install.wait_until_settled()
    assert "zyzzyva" not in fetch_stored_text(install, external_id)
    assert install.fetch_case_file(external_id)["messages"][-1]["why"]["kind"] == "evidence_missing"


def test_worker_runs_retention_job_when_it_is_due(install):
    send_shared_conversation(install, external_id := "expired", "quokka", timedelta(days=40))
    assert "quokka" in fetch_stored_text(install, external_id)
    next_run_sql = "SELECT 1 FROM conversations_jobrun WHERE name = 'apply_retention' AND due_at > now() + '50 minutes'"
    wait_until(lambda: install.execute_sql(next_run_sql))
    install.execute_sql("UPDATE conversations_agent SET retention_days = 30")

    install.execute_sql("UPDATE conversations_jobrun SET due_at = now() WHERE name = 'apply_retention'")
    wait_until(lambda: install.execute_sql(next_run_sql))

    assert [message["external_id"] for message in install.fetch_case_file(external_id)["messages"]] == ["u2", "a2"]
    assert "quokka" not in fetch_stored_text(install, external_id)
    assert "Traceback" not in install.log
