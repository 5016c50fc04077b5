"""One study's history, as MLflow shows it: through its client, after a rebuild, and in a browser."""

import io
import json
import os
import re
import shutil
import signal
import socket
import urllib.request

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from scipy import stats

from browsing import QUIET
from lab import Lab, alive, wait_until
from mirrored import Store
from replab.launchers.tracking.location import run_page
from replab.pipeline import mirroring

SWEEPS = "tags.kind = 'sweep'"
BODY = """
for step in range(1000):
    run.log(step, loss=1000 - step)
    if step == 499:
        run.log(step, seldom=1)
        time.sleep(0.1)
return {"size": 7, "loss": config.gain * 10 + run.seed**2 + 0}
"""
PROTOCOL = """
seeds: range(10,13)
arms: {low: {gain: 1.0}, high: {gain: 2.0}}
claims: [{name: gains, test: within, metric: loss, arm: low, value: 131, tolerance: 2}]
"""


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("a lab é"))
    lab.study(BODY, options="seeds=range(3), metric='loss', lower_is_better=['loss']")
    lab.printed = {"first": lab.run("mine.py", "-m", "gain=2")}
    lab.printed["wider"] = lab.run("mine.py", "-m", "gain=2,1", "seed=range")
    lab.printed["reused"] = lab.run("mine.py", "-m", "gain=1", "seed=0,2")
    lab.edit("mine.py", "+ 0", "+ 0.5")
    lab.printed["rerun"] = lab.run("mine.py", "-m", "gain=2", "code=rerun")
    lab.write("mine.protocol.yaml", PROTOCOL)
    lab.run("replab", "lock", "mine.py")
    lab.printed["protocol"] = lab.run("mine.py", "-m", "gain=1", "seed=10,11,12", "code=keep")
    yield lab
    lab.close()


@pytest.fixture
def store(story):
    return Store(story.outputs / "mlflow.db")


def test_each_link_shows_its_sweeps_units_best_first(story, store):
    def losses(name):
        return [run.data.metrics["loss"] for run in store.view(story.printed[name])[0]]

    assert losses("wider") == [10, 11, 14, 20, 21, 24]
    assert losses("reused") == [10, 14]
    assert losses("rerun") == [20.5, 21.5, 24.5]
    runs, columns = store.view(story.printed["wider"])
    assert columns == ["metrics.`loss`", "metrics.`seed`", "params.`gain`"]
    assert runs[-1].info.run_name == "seed=2 mine gain=2.0"  # It ran before any other gain did.
    evidence = story.evidence("mine")
    assert [name for name, _ in story.mirrored()] == sorted(a.id for a in evidence.attempts)
    assert sorted(run.data.metrics["loss"] for run in store.runs("tags.counted = 'false'")) == [20, 21, 24]


def test_a_sweeps_run_has_its_answer(store):
    _, wider, _, _, protocol = store.runs(SWEEPS)
    assert wider.info.status == "FINISHED" and wider.data.params == {"gain": "2,1", "seed": "range"}
    found = [wider.data.metrics[f"loss/gain_2.0/{name}"] for name in ("n", "mean", "ci_low", "ci_high")]
    assert found == pytest.approx([3, 65 / 3, *stats.ttest_1samp([20, 21, 24], 0).confidence_interval()])
    files = store.files(wider)
    assert "- gain=2.0: n 3, mean 21.7," in wider.data.tags["mlflow.note.content"]
    assert set(files) >= {"training_runs.csv", "groups.csv", "pairs.csv"}
    assert sorted(pd.read_csv(io.BytesIO(files["training_runs.csv"]))["loss"]) == [10, 11, 14, 20, 21, 24]
    assert protocol.data.metrics["loss/mean"] == pytest.approx(10.5 + (100 + 121 + 144) / 3)
    assert protocol.data.tags["verdict.gains"] == "reproduced" and "claims.csv" in store.files(protocol)


def test_an_attempt_has_its_config_and_a_thinned_curve_in_real_time(store):
    run = store.runs("tags.kind = 'attempt' and params.seed = '1'")[0]
    assert json.loads(store.files(run)["resolved_config.json"]).items() >= {"gain": 2.0, "seed": 1}.items()
    assert "65 of 1,001 points" in run.data.tags["curve"] and run.data.metrics["seldom"] == 1
    *curve, final = store.history(run, "loss")
    assert 32 <= len(curve) <= 65 and all(value == 1000 - step for step, _, value in curve)
    assert (curve[0][0], curve[-1][0], final[2]) == (0, 999, 21)
    times = [run.info.start_time, *(time for _, time, _ in curve), run.info.end_time]
    assert times == sorted(times)
    assert min(t for step, t, _ in curve if step > 600) - max(t for step, t, _ in curve if step < 400) >= 100


def test_a_rebuild_gives_the_same_and_deletes_nothing(story, store, lab):
    shutil.copytree(story.outputs, lab.outputs)
    (lab.outputs / "mlflow.db").unlink()
    lab.write("outputs/mlflow-artifacts/mine/0123/artifacts/model.txt", "of a run that a user added")
    mirroring.update(lab.evidence("mine"))
    rebuilt = Store(lab.outputs / "mlflow.db")
    assert rebuilt.everything() == store.everything()
    assert rebuilt.view(story.printed["reused"])[0]
    assert lab.files("mlflow-artifacts/**/model.txt")


def test_five_sweeps_take_two_places_in_the_views_menu(store):
    views = [json.loads(value) for key, value in store.experiment.tags.items() if "sharedViewState" in key]
    assert sorted(view["name"] for view in views if "name" in view) == ["mine, every unit", "mine, the last sweep"]


@pytest.mark.slow
def test_the_views_in_a_browser(story, store):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and "REPLAB_REQUIRE_ALL" not in os.environ:
        pytest.skip("needs Chromium")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"http://127.0.0.1:{free.getsockname()[1]}"
        assert "--port" in story.run("replab", "ui", "--port", address.rpartition(":")[2], code=2)
    server = story.start("replab", "ui", "--port", address.rpartition(":")[2])
    next(line for line in server.stdout if address in line)
    assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}/health").status == 200
    assert len(store.view(server.stdout.readline())[0]) == 9  # Every unit, once.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[f"--disable-{part}" for part in QUIET])
        page = browser.new_context(viewport={"width": 1280, "height": 900}).new_page()
        page.context.route(lambda url: not url.startswith(address) or "/assistant/" in url, lambda route: route.abort())
        page.goto(address + re.search(r"/#/\S+", story.printed["wider"])[0])
        expect(page.get_by_text("6 matching runs")).to_be_visible(timeout=90_000)
        for column, values in {"metrics.`loss`": "10 11 14 20 21 24", "params.`gain`": "1.0 " * 3 + "2.0 " * 3}.items():
            for row, value in enumerate(values.split()):
                cell = page.locator(f'[row-index="{row}"] [col-id="{column}"]')
                expect(cell).to_have_text(value)
                expect(cell).to_be_in_viewport(ratio=0.9)
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Each sweep's result").click()
        expect(opened.value.get_by_text("5 matching runs")).to_be_visible(timeout=90_000)
        page.goto(f"{address}/{run_page(store.experiment.experiment_id, store.runs(SWEEPS)[1].info.run_id)}")
        expect(page.get_by_text("Taking lower loss as better")).to_be_attached(timeout=90_000)
        assert page.evaluate("Math.max(...[...document.querySelectorAll('body *')].map(e => e.scrollWidth))") <= 1280
    family = [child.pid for child in psutil.Process(server.pid).children(recursive=True)]
    server.send_signal(signal.SIGINT)
    story.finish(server)
    wait_until(lambda: not any(map(alive, family)))
