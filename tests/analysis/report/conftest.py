import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("there is no chromium on PATH to open the report in")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=QUIET, chromium_sandbox=not is_root
        )


@pytest.fixture
def visit(browser):
    """Opens a report. Any error in it, or any request for something else, fails the test."""
    tab, file, problems = browser.new_page(), Path("report.html").resolve(), []
    tab.set_default_timeout(10_000)
    tab.on("pageerror", problems.append)
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("request", lambda r: r.url.startswith(file.as_uri()) or problems.append(r.url))

    def visit(page, address=""):
        file.write_bytes(page.html)
        tab.goto("about:blank")
        tab.goto(file.as_uri() + address)
        tab.wait_for_selector("#cases")
        return tab

    yield visit
    tab.close()
    assert problems == []
