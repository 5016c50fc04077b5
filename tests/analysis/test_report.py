"""Both reports, in a real browser."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from constructed import plan, record
from lab import Lab

MARKUP = "<img src=x onerror=alert(1)></script><b>bold</b>"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("reports"))
    quiet = ("-m", "mlflow=false")
    output = lab.run("chebyshev_exp", *quiet, "experiment=paper", "profile=toy", "baselines.dir=none", code=1)
    assert "baselines.dir" in output and "succeeded ch_reinforce" in output
    lab.run("chebyshev_exp", *quiet, "algo=analytic,ch_ars")
    lab.run("chebyshev_exp", *quiet, "seed=fresh", "cohorts=1")
    lab.run("chebyshev_exp", *quiet, f"env.name='{MARKUP}'", "seed=0")
    record(lab.outputs, "chebyshev", plan("chebyshev", "algo=ch_ppo", "seed=0"), lambda _: {"cause": MARKUP})
    lab.run("dyck_exp", *quiet, "profile=toy")
    lab.run("replab", "report")
    return lab


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and "REPLAB_REQUIRE_ALL" not in os.environ:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(reports, browser):
    page, complaints = browser.new_page(offline=True), []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on(
        "request", lambda request: re.match("file:.*report.html|data:|blob:", request.url) or complaints.append(request)
    )

    def visit(study):
        path = reports.outputs / study / "report.html"
        assert path.stat().st_size < 15e6
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        return page

    yield visit
    page.close()
    assert not complaints


def test_the_microscope_replays_what_was_recorded(visit):
    left, right = visit("chebyshev").locator("#microscope figure").all()
    expect(left.locator("figcaption")).to_contain_text("first phase")
    captions = set()
    for method, seed, start in (("ch_ars", "1107", "0"), ("ch_ars", "492", "99"), ("ch_reinforce", "123", "2")):
        right.get_by_label("Method").select_option(method)
        right.get_by_label("Seed").select_option(seed)
        right.get_by_label("Start").fill(start)
        captions.add(caption := right.locator("figcaption").inner_text())
        recorded, replayed = map(float, re.findall(r"(-?[\d.]+) as", caption))
        assert replayed == pytest.approx(recorded, abs=0.002)
    assert len(captions) == 3


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("study", ["chebyshev", "dyck"])
def test_a_report_draws_its_figures_and_fits_the_screen(visit, study, width):
    page = visit(study)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.locator(".plot:has(svg)").count() == page.locator(".plot").count() >= 8
    expect(page.locator("body")).to_contain_text("reduced budgets")
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_a_claim_leads_to_its_rows_its_code_and_its_raw_files(visit, reports):
    page = visit("chebyshev")
    page.locator('#verdicts a[href="#claim-ch_ars_regret"]').click()
    best = next(a for a in reports.evidence("chebyshev").attempts if a.unit.seed == 1107)
    for text in ("98.9503", "def regret", best.batch.id, best.id, best.files["episodes.csv"]):
        expect(page.locator("#claim-ch_ars_regret[open]")).to_contain_text(text)
    expect(page.locator("#missing")).to_contain_text("19 of 20 seeds missing")


def test_markup_shows_as_text(visit):
    page = visit("chebyshev")
    for part in ("#setbacks", "#batches", "section figure h3"):
        expect(page.locator(part).filter(has_text=MARKUP).first).to_be_visible()
    assert page.locator("img").count() == 0


def test_the_same_evidence_gives_the_same_bytes(reports):
    before = reports.files("*/runs/tables/*") | reports.files("*/report.html")
    for path in before:
        path.unlink()
    reports.run("replab", "report")
    assert reports.files("*/runs/tables/*") | reports.files("*/report.html") == before
