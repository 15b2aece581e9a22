from playwright.sync_api import expect

from tests.support.browser import sign_in
from tests.support.turns import build_turn_json

expect.set_options(timeout=30_000)


def test_case_file_links_why_to_quote_and_prompt_section(make_install, page):
    install = make_install(COMPASS_RETRY_SECONDS=60).start()
    prompt_based_turn = build_turn_json(conversation="rule", reply="The tour deposit is $60.")
    del prompt_based_turn["trace"]["steps"][:2]
    prompt_based_turn["trace"]["system_prompt"] += " The deposit is $60."
    late_trace_turn = build_turn_json(
        reply="The first opening is Tuesday at 10:30 AM. <img src=x> ![a](http://127.0.0.1:1/x)"
    )
    late_trace_turn["trace"]["steps"][1]["output"]["link"] = "http://127.0.0.1:1/x"
    install.send_turns([prompt_based_turn, {**late_trace_turn, "trace": None}])
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))

    sign_in(page, install)
    page.get_by_role("link", name="Conversations").first.click()
    page.get_by_label("Search").fill("opening")
    page.keyboard.press("Enter")
    page.wait_for_url("**search=opening**")
    page.get_by_role("link", name="Can I see unit 4B").click()
    expect(page.locator(".c-why")).to_contain_text("Explaining…")
    install.send_turns({**late_trace_turn, "messages": []})
    expect(page.locator(".c-why-explained")).to_contain_text("open_slots")
    expect(page.locator(".c-bubble").last).to_contain_text("<img src=x>")

    page.locator(".c-value", has_text="10:30").click()
    expect(page.locator("#evidence mark")).to_contain_text("10:30")
    expect(page.locator("#evidence details[open]")).to_contain_text("open_slots")

    page.get_by_role("link", name="This prompt, by section").click()
    page.locator(".c-section", has_text="Tours").get_by_role("link", name="Drove 1").click()
    expect(page.locator(".c-replies td a")).to_have_text(["The tour deposit is $60."])
    assert all(url.startswith(install.url) for url in requested_urls)
