import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextmanager
def open_page(**options):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_ARGUMENTS)
        yield browser.new_page(**{"viewport": {"width": 1280, "height": 900}, **options})
        browser.close()


def sign_in(page, install, username="admin", password=None):
    page.goto(f"{install.url}/admin/")
    page.fill("[name=username]", username)
    page.fill("[name=password]", password or install.password)
    page.click("[type=submit]")
    page.wait_for_url(lambda url: "login" not in url)
