"""Opens a report in a real browser, and fails on any error, request or link that leads nowhere."""

import json
import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

FIGURE = re.compile(r'<script type="application/json" class="figure" data-name="([\w-]+)">(.*?)</script>')
QUIET = "gpu", "quic", "background-networking", "component-update", "sync"
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
DEAD_LINKS = """[...document.querySelectorAll("a[href^='#']")].map(a => a.hash)
    .filter(hash => !document.getElementById(decodeURIComponent(hash.slice(1))))"""


def figures_of(report):
    return {name: json.loads(text) for name, text in FIGURE.findall(report.read_text())}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and "REPLAB_REQUIRE_ALL" not in os.environ:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[f"--disable-{part}" for part in QUIET])


@pytest.fixture
def opener(browser):
    pages, complaints = [], []

    def visit(path, phone=False):
        assert path.stat().st_size < 15e6
        pages.append(
            page := browser.new_page(offline=True, **PHONE if phone else {"viewport": {"width": 1280, "height": 800}})
        )
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda sent: re.match("file:.*report.html|data:|blob:", sent.url) or complaints.append(sent))
        page.goto(path.as_uri(), timeout=120_000)
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        assert not page.evaluate(DEAD_LINKS)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not complaints
