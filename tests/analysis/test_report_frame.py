"""The frame that every study shares."""

import base64
import hashlib
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import stats

from browsing import browser, figures_of, opener  # noqa: F401
from lab import REPOSITORY
from replab.analysis.figures.pdf import write_pdfs
from replab.analysis.report.answers import answers, print_claims
from replab.analysis.report.page import collecting_figures, write_report
from replab.analysis.report.section import Figure, Section
from replab.analysis.tables.files import Table
from replab.analysis.verdicts import rules
from replab.analysis.verdicts.claim import Claim, Grade, Verdict

MISSES = (276, 200, 4.06, 300)
SCRIPT = """
from dataclasses import dataclass
import replab

@dataclass
class Config:
    size: int = 1
    tag: str = ""

@replab.study(Config, seeds=range(4))
def walk(config, run):
    assert config.size >= 0, __file__
    for step in (1, 2):
        run.log(step, score=step * config.size + run.seed**2)
    return {"score": config.size * (run.seed + 1)}

if __name__ == "__main__":
    walk()
"""
PROTOCOL = """
question: Is bigger better?
seeds: range(10,14)
arms: {small: {size: 1}, big: {size: 2}}
claims:
  - {name: bigger, test: paired_t, metric: score, treated: big, control: small, better: higher, alpha: 0.05}
"""


def walk(lab, *arguments, code=0):
    (lab.path / "walk.py").write_text(SCRIPT)
    command = [sys.executable, "walk.py", "-m", "mlflow=false", "report=true", *arguments]
    done = subprocess.run(command, cwd=lab.path, env=lab.env, capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stdout + done.stderr
    return lab.outputs / "walk/report.html"


def claim(verdict, grade=Grade.FULL, **more):
    return Claim(verdict, "It holds.", "paper", "v1", 1.0, 2.0, Verdict(verdict), grade, "Because.", **more)


@pytest.mark.parametrize(
    ("rows", "verdict", "grade"),
    [
        ([claim("reproduced"), claim("not_reproduced", Grade.TOY, superseded=True)], "reproduced", "full"),
        ([claim("not_reproduced"), claim("reproduced", superseded=True)], "not_reproduced", "full"),
        ([claim("reproduced"), claim("unverified", None)], "unverified", "full"),
        ([claim("reproduced"), claim("incomplete", None), claim("unverified", None)], "incomplete", "local"),
        ([claim("incomplete", Grade.TOY), claim("not_supported")], "not_supported", "toy"),
        ([claim("supported"), claim("not_supported"), claim("supported", amendment=1)], "not_supported", "full"),
    ],
)
def test_a_group_is_no_better_than_its_current_rows(rows, verdict, grade):
    [answer] = answers({"A heading": rows})
    assert (answer.verdict, answer.grade) == (verdict, grade)
    assert verdict in [row.verdict for row in answer.leading]
    assert all(row in answer.leading for row in rows if row.amendment)


def test_a_closed_group_shows_its_largest_misses_first(capsys):
    rows = [replace(claim("not_reproduced", group="G"), reported=277, measured=m, reason=f"{m}.") for m in MISSES]
    [answer] = answers({"G": [claim("reproduced"), *rows]})
    assert [row.measured for row in answer.leading] == [4.06, 200, 300]
    print_claims(rows)
    assert "not reproduced in 4 of 4 checks; every planned seed ran.\n   not_reproduced is not reproduced. 4.06.\n" in (
        capsys.readouterr().out
    )
    print_claims([*rows, claim("incomplete", group="G")], {"G": "A sentence that would hide the gap."})
    assert "would hide" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("measured", "better", "side"),
    [(3, "higher", "better"), (1, "higher", "worse"), (3, "lower", "worse"), (1, "lower", "better"), (1, "", "lower")],
)
def test_a_miss_says_on_which_side_it_is(measured, better, side):
    rule = {"measure": "x", "value": 2, "tolerance": 0.5} | ({"better": better} if better else {})
    outcome = rules.within(rule, {"x": measured})
    assert outcome.side == f"{side} than claimed" and outcome.side in outcome.reason
    assert not rules.within(rule, {"x": 2.4}).side


def test_without_a_protocol_the_report_compares_the_groups(lab, opener):  # noqa: F811
    report = walk(lab, "size=-1", "seed=0", code=1)
    expect(opener(report).locator("#section-1")).to_contain_text("no unit has a result yet")
    assert str(lab.path.parent) not in report.read_text()

    page = opener(walk(lab, "size=1,3", "seed=range", "tag='<b>$x$'"))
    expect(page.locator("#section-1 > p").first).to_contain_text(re.compile("size=3.* is better than size=1"))
    results, curves = figures_of(report).values()
    _, high = stats.t.interval(0.95, 3, scale=stats.sem([3, 6, 9, 12]))
    best = results["data"][1]
    assert (best["x"], best["error_x"]["array"]) == ([7.5], [pytest.approx(high)])
    assert curves["data"][1]["y"] == pytest.approx(np.array([3, 6]) + 3.5)
    assert "not a folder" in lab.run("replab", "report", "--figures", "walk.py", code=2)
    lab.run("replab", "report", "--figures", "for/paper")
    assert {path.stem for path in lab.path.glob("for/paper/*.pdf")} == set(figures_of(report))
    (mine := next(lab.path.glob("for/paper/*.pdf"))).write_text("Edited by hand.")
    assert mine.name in lab.run("replab", "report", "--figures", "for/paper", code=2)
    assert mine.read_text() == "Edited by hand."


def test_amendments_and_lost_batches_stand_beside_the_verdict(lab, opener):  # noqa: F811
    (lab.path / "walk.protocol.yaml").write_text(PROTOCOL)
    walk(lab, "seed=0")
    lab.run("replab", "lock", "walk.py")
    assert "after amendment" not in walk(lab, "experiment=protocol").read_text()
    assert "the 1 exploratory units, left out here" in (lab.outputs / "walk/report.html").read_text()
    walk(lab, "size=2", "seed=99")
    (lab.path / "walk.protocol.yaml").write_text(PROTOCOL.replace("0.05", "1e-9"))
    lab.run("replab", "lock", "walk.py", "--amend", "stricter")
    shutil.rmtree((lost := lab.evidence("walk").batches[0]).folder)
    page = opener(walk(lab, "experiment=protocol"))
    first, second = page.locator(".answer > summary").all()
    expect(page.locator("h1")).to_have_text("Is bigger better?")
    expect(first.locator(".badge")).to_have_text(["supported"])
    expect(second.locator(".badge")).to_have_text(["after amendment 1", "not supported"])
    expect(page.locator("#grades")).to_contain_text("unless it is marked after amendment")
    first.get_by_role("link", name="see below").click()
    expect(page.locator(":target")).to_contain_text(f"batch {lost.id} was removed")

    first.locator(".statement").click()
    page.locator("#claim-bigger").get_by_role("link", name=re.compile("4 of .*size=2")).click()
    expect(page.locator(":target td:nth-child(1)")).to_have_text(["10", "11", "12", "13"])
    expect(page.locator(":target td:nth-child(2)")).to_have_text(["22", "24", "26", "28"])


def test_the_example_in_the_docs_adds_a_table_and_a_figure(lab):
    report, found = walk(lab, "seed=0,1"), {}
    example = re.search(r"```python\n(def analyse.*?)```", (REPOSITORY / "docs/packaged.md").read_text(), re.S)[1]
    exec(example.replace('"loss"', '"score"'), found)
    found["analyse"](None, lab.evidence("walk"), True)
    assert [trace["y"] for trace in figures_of(report)["walk-training-loss"]["data"]] == [[1, 2], [2, 3]]
    assert lab.table("lengths", "walk") == [{"seed": "0", "points": "2"}, {"seed": "1", "points": "2"}]


def test_mixed_data_is_named_on_the_terminal_in_the_table_and_on_the_page(lab):
    (lab.path / "walk.py").write_text(SCRIPT.replace("    for step", "    open('data.txt').read()\n    for step"))
    for seed, content in enumerate(["old", "newer"]):
        (lab.path / "data.txt").write_text(content)
        output = lab.run("walk.py", "-m", f"seed=range(0,{seed + 1})", "mlflow=false", "report=true", "code=keep")
    page, note = (lab.outputs / "walk/report.html").read_text(), "did not all have the same version of data.txt"
    assert note in output and page.count(note) == 1
    assert all(f"data.txt ({hashlib.sha256(content).hexdigest()[:16]})" in page for content in (b"old", b"newer"))
    assert {row["mixed_inputs"] for row in lab.table("training_runs", "walk")} == {"data.txt"}


def test_a_report_holds_no_key_from_the_code_the_config_or_an_error(lab):
    keys = [f"Zq81hTT7w4Mn7Qe2Vs8Kd5Tx1Ry6{letter}" for letter in "abc"]
    body = f"""
        def login(key): ...
        login("{keys[0]}")
        run.log_examples(example=[1], right=[1], answer=[os.environ["MY_API_KEY"]])
        assert run.seed, "refused: " + os.environ["MY_API_KEY"]
    """
    lab.env["MY_API_KEY"] = keys[1]
    lab.study(body, "hf_token: str = ''\ngain: float = 1.0")("gain=1,2", f"hf_token={keys[2]}", "report=true", code=1)
    page = (lab.path / "outputs/mine/report.html").read_text()
    saved = [base64.b64decode(table).decode() for table in re.findall(r"data:text/csv;base64,([\w+/=]+)", page)]
    assert "refused: ${oc.env:MY_API_KEY}" in page
    assert saved
    assert [key for key in keys for text in (page, *saved) if key in text] == []
    stored = (path for path in (lab.path / "outputs").rglob("*") if path.is_file())
    assert [path for path in stored if keys[1].encode() in path.read_bytes()] == []


def test_a_report_html_of_the_users_own_is_left_alone(lab):
    (mine := lab.outputs / "walk/report.html").parent.mkdir(parents=True)
    mine.write_text("<p>Mine</p>")
    assert walk(lab, "seed=0").read_text() == "<p>Mine</p>"
    assert "replab did not make" in lab.run("replab", "report") and mine.read_text() == "<p>Mine</p>"


def test_a_report_with_sections_and_claims_of_a_studys_own(lab, opener, capsys):  # noqa: F811
    report, table = walk(lab, "seed=0"), Table("abc", [{"a": 1, "b": 2e-9, "c": 0.99997}])
    rows = [claim("reproduced", rows=[("t.csv", {"a": 1})]), claim("not_reproduced", notes=["Mixed code."])]
    figures = [Figure("Kind", "", [{"type": kind, "x": [1, 2], "y": [3, 4]}], "$x", "y") for kind in ("scatter", "bar")]
    sections = [Section("Mine", "Text.", figures, table)]
    with collecting_figures() as drawn:
        write_report(lab.evidence("walk"), "Title", {"One": rows[:1], "Two": rows[1:]}, sections, {"t.csv": table})
    page = opener(report)
    expect(page.locator("#claim-not_reproduced .warning")).to_have_text("Mixed code.")
    expect(page.locator("#claim-reproduced .warning")).to_have_count(0)
    expect(page.locator("#rows-0 td")).to_have_text(["1", "2e-09", "0.99997"])
    assert write_pdfs(drawn, lab.path) == 1 and "'bar' cannot be drawn" in capsys.readouterr().err
    assert [path.name for path in lab.path.glob("*.pdf")] == ["walk-mine-kind.pdf"]
