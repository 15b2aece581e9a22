"""Test review workflows in Chromium, against one shared demo server."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import browser
from tests.support.dependencies import require_program
from tests.support.http_agent import HttpAgent
from tests.support.install import FAST_TIMER_SETTINGS, Install
from tests.support.polling import wait_until
from tests.support.turns import build_turn_json
from tests.support.urls import LIST_PAGE_NAMES

expect.set_options(timeout=30_000)

BATCH = {
    "slug": "fees",
    "agent": "shop",
    "kind": "scorecard",
    "cases": [
        {"id": name, "turns": [f"What does {name} cost?"], "checks": [{"not_contains": "$9"}]}
        for name in ("delivery", "returns", "wrapping")
    ],
}


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    require_program(browser.find_chromium(), "Chromium")
    with Install(tmp_path_factory.mktemp("demo"), **FAST_TIMER_SETTINGS) as demo:
        demo.serve("demo")
        key = demo.run("create_api_key", "tests", "--scope", "admin").stdout.strip()
        demo.http.headers["Authorization"] = f"Bearer {key}"
        yield demo


@pytest.fixture(scope="module")
def browser_session(install):
    """Share one browser and session, since starting it and signing in take longer than most of the tests."""
    with browser.open_page() as page:
        browser.sign_in(page, install)
        yield page.context.storage_state(), page.context.browser


@pytest.fixture
def reviewer_page(browser_session, install):
    storage_state, chromium = browser_session
    page, errors = chromium.new_page(storage_state=storage_state, viewport={"width": 1280, "height": 900}), []
    page.on("request", lambda request: request.url.startswith(install.url) or errors.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(f"{install.url}/admin/")
    yield page
    page.close()
    assert errors == []


def create_resource(install, path, body):
    response = install.http.post(f"/api/v1/{path}/", json=body)
    assert response.status_code == 201, response.text
    return response.json()


def click_and_navigate(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def press_and_navigate(page, *keys):
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)


def test_reviewer_navigates_from_scorecard_to_passing_replay(install, reviewer_page):
    page, charged_items = reviewer_page, {"delivery", "returns"}

    def build_response(body, headers):
        item_name = body["messages"][-1]["content"].split()[2]
        return {"reply": "That is $9." if item_name in charged_items else "That is free."}

    with HttpAgent(build_response) as agent:
        batch = create_resource(install, "batches", BATCH)
        target = create_resource(install, "targets", {"agent": "shop", "name": "staging", "url": agent.url})
        run = create_resource(
            install, "runs", {"batch_id": batch["id"], "target_id": target["id"], "attempts": 1, "build": "1"}
        )
        wait_until(lambda: install.http.get(f"/api/v1/runs/{run['id']}/").json()["status"] == "finished")
        scorecard = create_resource(install, "scorecards", {"run_id": run["id"], "waiver": "To be reviewed."})
        page.goto(f"{install.url}/admin/scorecards/{scorecard['id']}/")
        expect(page.get_by_text("fits its hash")).to_be_visible()

        click_and_navigate(page, "2 failed")
        click_and_navigate(page, "delivery #1")
        expect(page.locator("#evidence mark")).to_have_text("$9")
        expect(page.locator(".c-sentence")).to_contain_text("Expected the reply not to contain “$9”")

        press_and_navigate(page, "2", "Enter")
        expect(page.locator("h1")).to_have_text("Case returns, attempt 1")
        press_and_navigate(page, "k")
        click_and_navigate(page, "Product bug: case delivery")
        page.get_by_label("Owner").fill("Checkout team")
        click_and_navigate(page, "Save", "button")
        click_and_navigate(page, "Make replay case", "button")
        expect(page.locator("h2", has_text="Is it fixed?")).to_contain_text("Not run since")

        charged_items.clear()
        click_and_navigate(page, "replays")
        click_and_navigate(page, "Start a run of replays")
        click_and_navigate(page, "Start the run", "button")
        expect(page.locator(".c-score")).to_contain_text("3 passed")
        page.locator("a.c-cell").first.focus()
        expect(page.locator("#preview")).to_contain_text("That is free.")
        create_resource(
            install, "runs", {"batch_id": batch["id"], "target_id": target["id"], "attempts": 1, "build": "2"}
        )
        wait_until(
            lambda: install.http.get("/api/v1/punchlist/?agent=shop").json()["results"][0]["retest"] == "passing"
        )
    click_and_navigate(page, "Punchlist")
    expect(page.locator("tr", has_text="Checkout team")).to_contain_text("Passes now")


def test_reviewer_classifies_negative_feedback_and_creates_replay_case(install, reviewer_page):
    page = reviewer_page
    install.send_turns(build_turn_json(agent="tours"))
    create_resource(install, "feedback", {"conversation": "c-1", "rating": "down", "comment": "I said <b>Monday</b>"})
    click_and_navigate(page, "Review queue")
    click_and_navigate(page, "Review negative-feedback of tours")
    expect(page.locator(".c-sentence")).to_contain_text("I said <b>Monday</b>")
    click_and_navigate(page, "Make replay case", "button")
    page.keyboard.press("3")
    page.keyboard.press("n")
    page.keyboard.type("Just 1 calendar is read")
    press_and_navigate(page, "Enter")
    expect(page.get_by_role("status")).to_contain_text("Nothing here is left to classify")

    [review] = install.http.get("/api/v1/reviews/?agent=tours").json()["results"]
    assert review["classification"] == "data_gap"
    assert review["note"] == "Just 1 calendar is read"
    [case] = install.http.get("/api/v1/cases/?agent=tours").json()["results"]
    assert case["turns"] == ["Can I see unit 4B on Monday?"]
    assert "I said <b>Monday</b>" in case["expected"]


def test_reviewer_classifies_failure_family_in_bulk(install, reviewer_page):
    install.send_turns([build_turn_json(conversation=name, agent="bulk", reply="It costs $77.") for name in "abc"])
    wait_until(lambda: len(install.http.get("/api/v1/conversations/?agent=bulk&signal=failure").json()["results"]) == 3)
    reviewer_page.goto(f"{install.url}/admin/queue/?agent=bulk")
    with reviewer_page.expect_navigation():
        reviewer_page.get_by_role("link", name="3", exact=True).click()
    reviewer_page.get_by_label("Choose all on this page").check()
    press_and_navigate(reviewer_page, "6", "Enter")
    [item] = install.http.get("/api/v1/punchlist/?agent=bulk").json()["results"]
    assert item["title"] == "Evaluator issue: unsupported values"
    assert item["conversations"] == 3


def test_changelist_can_be_filtered_and_exported_by_keyboard(install, reviewer_page):
    reviewer_page.goto(f"{install.url}/admin/evaluation/criterion/")
    reviewer_page.get_by_role("button", name="Filters").press("Enter")
    with reviewer_page.expect_navigation():
        reviewer_page.locator("#changelist-filter").get_by_role("link", name="Model judge").press("Enter")
    with reviewer_page.expect_download() as download:
        reviewer_page.get_by_role("button", name="Export CSV").press("Enter")
    _, *rows = download.value.path().read_text().splitlines()
    assert len(rows) == reviewer_page.locator("#result_list tbody tr.data-row").count() > 0
    assert all(",judge," in row for row in rows)


def find_page_violations(page):
    violations = Axe().run(page).response["violations"]
    violation_ids = [violation["id"] for violation in violations if violation["impact"] in ("serious", "critical")]
    return violation_ids + ([] if page.evaluate("document.documentElement.scrollWidth <= innerWidth") else ["too wide"])


def test_find_page_violations_detects_invalid_page(reviewer_page):
    reviewer_page.set_content('<html lang="en"><title>T</title><img width="5000" height="9">')
    assert find_page_violations(reviewer_page) == ["image-alt", "too wide"]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_pages_have_no_serious_accessibility_violation_or_overflow(install, reviewer_page, scheme, width):
    scorecard, previous_scorecard, *_ = install.http.get("/api/v1/scorecards/?agent=demo-leasing").json()["results"]
    failed_list_path = f"conversations/?run={scorecard['run_id']}&attempts=failed"
    conversation_id = install.http.get(f"/api/v1/{failed_list_path}").json()["results"][0]["id"]
    reviewer_page.emulate_media(color_scheme=scheme)
    reviewer_page.set_viewport_size({"width": width, "height": 800})
    paths = [
        "",
        failed_list_path,
        f"conversations/{conversation_id}/",
        f"scorecards/{scorecard['id']}/",
        "evaluation/scenario/",
    ]
    paths += [f"evaluation-review/runs/{scorecard['run_id']}/", "auth/user/1/change/"]
    # The other pages use the same components, so check them only in the narrow dark layout, where faults are likelier.
    if scheme == "dark":
        paths += [f"{name}/?limit=3" for name in LIST_PAGE_NAMES] + ["ask/", "connect/", "punchlist/2/", "prompts/2/"]
        paths += [f"evaluation-review/compare/?baseline={previous_scorecard['run_id']}&run={scorecard['run_id']}"]
    for path in paths:
        assert reviewer_page.goto(f"{install.url}/admin/{path}").ok, path
        assert find_page_violations(reviewer_page) == [], path
