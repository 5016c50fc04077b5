"""The two studies' reports, in a real browser."""

import base64
import re
import shutil

import gymnasium
import numpy as np
import pytest
from playwright.sync_api import expect

from browsing import browser, figures_of, opener  # noqa: F401
from constructed import plan, record
from lab import REPOSITORY, Lab

MARKUP = "<img src=x onerror=alert(1)></script><b>bold</b>"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("reports"))
    quiet = ("-m", "mlflow=false")
    output = lab.run("chebyshev_exp", *quiet, "experiment=paper", "profile=toy", "baselines.dir=none", code=1)
    assert "baselines.dir" in output and "succeeded ch_reinforce" in output
    lab.run("chebyshev_exp", *quiet, "algo=analytic,ch_ars", f"output_dir={lab.outputs}")
    lab.run("chebyshev_exp", *quiet, "algo=ch_ppo", "seed=123,246")
    lab.run("chebyshev_exp", *quiet, "seed=fresh", "cohorts=1")
    lab.run("chebyshev_exp", *quiet, f"env.name='{MARKUP}'", "seed=0")
    record(lab.outputs, "chebyshev", plan("chebyshev", "algo=ch_ppo", "seed=0"), lambda _: {"cause": MARKUP})
    lab.run("dyck_exp", *quiet, "profile=toy", "seed=15", "model.p=0,0.25,0.5,1", "arm=p05")
    lab.run("replab", "report", "--study", "chebyshev")
    return lab


@pytest.fixture
def visit(reports, opener):  # noqa: F811
    return lambda study, **device: opener(reports.outputs / study / "report.html", **device)


def test_the_first_screen_answers_and_leads_back_to_the_code(visit, reports):
    page = visit("chebyshev")
    expect(page.locator("h1")).to_contain_text("Do Chebyshev polynomials")
    groups = page.locator("#verdicts > .group").all()
    assert len(groups) == 5
    expect(groups[0]).to_be_in_viewport(ratio=1), expect(groups[-1]).to_be_in_viewport(ratio=1)
    expect(groups[2].locator("> summary")).to_contain_text(
        re.compile(r"not reproduced in 1 of 6 checks.*276.0625", re.S)
    )
    groups[2].locator("> summary .statement").click()
    expect(page.locator("#claim-parameter_reduction")).to_contain_text("worse than claimed (counted with biases)")
    expect(page.locator("#claim-parameter_reduction_stale")).to_contain_text("268 (counted without biases)")
    expect(page.locator("#missing")).to_contain_text("17 of 20 seeds missing")

    page.locator("#claim-ch_ars_regret .statement").click()
    page.locator("#claim-ch_ars_regret").get_by_role("link", name="summary.csv, where method=ch_ars").click()
    best = next(a for a in reports.evidence("chebyshev").attempts if a.unit.seed == 1107)
    expect(page.locator(":target")).to_contain_text("98.9503")
    page.locator(":target").get_by_role("link", name=best.id).click()
    expect(page.locator(f"#attempt-{best.id}")).to_be_in_viewport()
    expect(page.locator(":target")).to_contain_text(best.files["policy.json"])
    page.locator(":target").get_by_role("link", name=best.code_id[:12]).click()
    page.locator(f"#code-{best.code_id}").get_by_role("link", name="chebyshev_exp/fast/ars.py").click()
    expect(page.locator("details:target pre")).to_be_in_viewport()
    assert page.locator(":target pre").text_content() == (REPOSITORY / "chebyshev_exp/fast/ars.py").read_text()

    for part in ("#setbacks", "#batches", "section figure h3"):
        expect(page.locator(part).filter(has_text=MARKUP).first).to_be_visible()
    assert page.locator("img").count() == 0
    with page.expect_download() as download:
        page.get_by_role("link", name="Save summary.csv").click()
    assert download.value.path().read_bytes() == (reports.outputs / "chebyshev/runs/tables/summary.csv").read_bytes()
    check_print(page)


def test_the_microscope_replays_what_was_recorded_and_saves_it(visit):
    page = visit("chebyshev")
    left, right = page.locator("#microscope figure").all()
    captions = set()
    for method, seed, start in (("ch_reinforce", "123", "2"), ("ch_ars", "1107", "0"), ("ch_ars", "492", "99")):
        right.get_by_label("Method").select_option(method)
        right.locator("[name=seed]").select_option(seed)
        right.get_by_label("Start").fill(start)
        captions.add(caption := right.locator("figcaption").inner_text())
        recorded, replayed = map(float, re.findall(r"(-?[\d.]+) as", caption))
        assert replayed == pytest.approx(recorded, abs=0.002)
    assert len(captions) == 3
    expect(left.get_by_label("Start")).to_have_value("99")
    expect(left.locator("figcaption")).to_contain_text(re.compile("From -0.4000.*first phase"))
    for kind, signature in (("SVG", b"<svg"), ("PNG", b"\x89PNG")):
        with page.expect_download() as download:
            right.get_by_role("button", name=f"Save {kind}").click()
        assert download.value.suggested_filename == f"chebyshev-policy-microscope-ch_ars.{kind.lower()}"
        assert (saved := download.value.path().read_bytes()).startswith(signature)
        assert kind == "PNG" or (b"ch_ars, seed 492" in saved and b"the goal (dotted)" in saved)
    check_star(page, page.mouse.move)


def test_a_recorded_trajectory_ends_where_gymnasium_ends_it(reports):
    from chebyshev_exp.report.microscope import _paths
    from chebyshev_exp.results.actions import array_of

    attempts = reports.evidence("chebyshev").attempts
    attempt = next(a for a in attempts if a.unit.cell.labels["method"] == "analytic" and not a.unit.exploratory)
    paths, env = _paths(attempt, range(100)), gymnasium.make("MountainCarContinuous-v0").unwrapped
    env.state, action = np.split(array_of(attempt, "trajectories.npy")[-1], [2])
    assert paths[-1][-1] == pytest.approx(env.step(action)[0], abs=1e-7)
    assert len(paths) == 100 and all(path[-2, 0] < 0.45 <= path[-1, 0] + 1e-7 for path in paths)


def test_the_microscope_on_paper_shows_the_episode_that_was_recorded(reports):
    from chebyshev_exp.report.microscope import microscope
    from chebyshev_exp.report.style import grid_column
    from chebyshev_exp.results.findings import Findings

    stills = microscope(Findings(reports.evidence("chebyshev")).shown()).stills
    best = next(a for a in reports.evidence("chebyshev").attempts if a.unit.seed == 1107)
    path = next(still for still in stills if still.title == "ch_ars").traces[-1]
    length, velocity = (grid_column(best, name)[49] for name in ("episode_length", "terminal_velocity"))
    assert (len(path["x"]) - 1, path["y"][-1]) == (length, pytest.approx(velocity, abs=2e-5))


def check_star(page, point_at):
    """Only a whole panel has one, and it names its seed."""
    figure = page.locator("figure", has_text="Every seed: mountaincar")
    figure.scroll_into_view_if_needed()
    marks = [point.bounding_box() for point in figure.locator(".point").all()]
    [star] = [box for box in marks if box["width"] > 15]
    assert len(marks) >= 40
    point_at(star["x"] + star["width"] / 2, star["y"] + star["height"] / 2)
    expect(figure.locator(".hovertext")).to_have_text("seed 1107: 98.9503 (selected)")
    expect(page.locator("figure", has_text="ch_ppo (2 of 20 seeds) on")).not_to_contain_text("selected")


@pytest.mark.parametrize("study", ["chebyshev", pytest.param("dyck", marks=pytest.mark.slow)])
def test_a_phone_scrolls_over_a_figure_and_nothing_is_too_wide(visit, study):
    page = visit(study, phone=True)
    assert page.locator(".plot:has(svg)").count() == page.locator(".plot").count() >= 8
    expect(page.locator("#grades")).to_contain_text("reduced budgets")
    if study == "chebyshev":
        check_star(page, page.touchscreen.tap)
    page.locator(".plot").first.evaluate("plot => plot.scrollIntoView()")
    before, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for kind, y in [("touchStart", 280), *(("touchMove", y) for y in range(260, 60, -20))]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"() => scrollY > {before + 100}")
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def check_print(page):
    """It opens the checks, and fits the figures to the paper."""
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    expect(page.locator("#claim-aero2")).to_be_visible()
    expect(page.locator("#claim-ch_ars_return").get_by_text("This was inferred")).to_be_visible()
    expect(page.locator("nav")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == 700
    assert page.locator(".plot .main-svg[viewBox]").count() == page.locator(".plot .main-svg").count()


def test_every_comparison_is_drawn_and_named_on_one_scale(reports):
    figures = figures_of(reports.outputs / "dyck/report.html")
    for part, count in (("paired-seeds", 3), ("accuracy-by-length", 3), ("training", 6)):
        ranges = [tuple(figure["layout"]["yaxis"]["range"]) for name, figure in figures.items() if part in name]
        assert (len(ranges), len(set(ranges))) == (count, 1)
    assert len(set(figures["dyck-differences-far-strings"]["layout"]["yaxis"]["ticktext"])) == 3


def test_the_same_evidence_gives_the_same_bytes_anywhere_and_names_no_folder(reports, lab):
    shutil.copytree(reports.outputs, lab.outputs, ignore=shutil.ignore_patterns("report.html", "*.sha256"))
    lab.run("replab", "report", "--output-dir", str(lab.outputs))
    for pattern in ("*/runs/tables/*", "*/report.html"):
        here, there = ({p.relative_to(at.outputs): b for p, b in at.files(pattern).items()} for at in (lab, reports))
        assert here == there
    page = (lab.outputs / "chebyshev/report.html").read_text()
    tables = [base64.b64decode(text).decode() for text in re.findall(r'data:text/csv;base64,([^"]*)', page)]
    assert len(tables) > 5 and not any(str(reports.path.parent) in text for text in (page, *tables))


@pytest.mark.parametrize("study", ["chebyshev", pytest.param("dyck", marks=pytest.mark.slow)])
def test_every_figure_is_written_as_vector_pdf(reports, study, tmp_path):
    reports.run("replab", "report", "--study", study, "--figures", str(tmp_path))
    names = {path.stem for path in tmp_path.glob("*.pdf") if "microscope" not in path.name}
    assert names == set(figures_of(reports.outputs / study / "report.html"))
    assert study == "dyck" or (tmp_path / "chebyshev-policy-microscope-ch-ars.pdf").exists()
    for content in (path.read_bytes() for path in tmp_path.glob("*.pdf")):
        assert content.startswith(b"%PDF") and not re.search(b"/Subtype /(Image|Type3)|CreationDate", content)
