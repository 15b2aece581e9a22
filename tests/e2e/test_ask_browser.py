import csv

from playwright.sync_api import expect

from tests.support.browser import sign_in
from tests.support.polling import wait_until


def test_ask_page_supports_follow_up_csv_and_feedback(make_install, page):
    install = make_install().start()
    install.run("import_dataset", "sample")
    sign_in(page, install)
    page.get_by_role("link", name="Ask").first.click()
    page.get_by_role("button", name="Which 5 districts have the highest").click()
    expect(page.locator(".ask-reply tbody tr")).to_have_count(5)

    page.get_by_label("Your question").fill("Only the top 3, with a master's")
    page.keyboard.press("Enter")
    reply = page.locator(".ask-reply").nth(1)
    expect(reply.locator("tbody tr").first).to_contain_text("$64,983")
    expect(reply.locator("svg rect")).to_have_count(3)
    expect(reply.locator(".ask-sources")).to_contain_text("invented-salaries-2026.csv")

    with page.expect_download() as download:
        reply.get_by_role("link", name="Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [(row["Starting salary with a master's degree"], row["Row"]) for row in rows] == [
        ("64983", "3"),
        ("63770", "8"),
        ("59331", "10"),
    ]

    reply.get_by_role("button", name="Not helpful").click()
    reply.get_by_label("Comment").fill("I wanted the maximum.")
    reply.get_by_role("button", name="Send comment").click()
    expect(reply.locator("output")).to_contain_text("Your comment was saved")
    assert install.execute_sql("SELECT rating, comment FROM evaluation_feedback ORDER BY id")[-1] == (
        "down",
        "I wanted the maximum.",
    )
    page.reload()
    expect(reply.get_by_role("button", name="Not helpful")).to_have_attribute("aria-pressed", "true")

    def fetch_completed_whys():
        case_file = install.fetch_case_file(page.url.split("/")[-2])
        whys = [message["why"] for message in case_file["messages"][1::2]]
        is_done = all(why["state"] == "explained" for why in whys) and install.execute_sql(
            "SELECT id FROM evaluation_verdict WHERE layer = 'L1'"
        )
        return is_done and whys

    whys = wait_until(fetch_completed_whys)
    assert [why["unsupported"] for why in whys] == [[], []]
    page.reload()
    assert whys[0]["text"] not in page.content()
