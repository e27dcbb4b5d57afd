"""The Chromium on PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager
from pathlib import Path


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=quiet)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visiting(browser, file, width=1100, height=800, fake_clock=False, **options):
    """Fails if the page logs an error, breaks its policy, opens an alert or asks for anything but itself."""
    address, faults = Path(file).resolve().as_uri(), []
    with browser.new_context(viewport={"width": width, "height": height}, offline=True, **options) as context:
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        if fake_clock:
            page.clock.install()
        page.goto(address)
        yield page
    assert not faults, faults
