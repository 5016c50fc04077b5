"""Protocols with tasks, tuning, looks and a correction, from the lock to the verdicts."""

import json
import signal

import numpy as np
import pytest
from scipy import stats

from lab import REPOSITORY, Lab, wait_until
from replab.analysis.report.protocol import protocol_sections, protocol_tables
from replab.analysis.verdicts import judging
from replab.launchers.planning import spaces

CONFIG = "size: int = 1\nmethod: str = 'old'\nrate: float = 1.0"
# The best rate is 1 on one task and 0.01 on the other. A file in the working directory makes some units fail or hang.
BODY = """
import math, random
if os.path.exists("hang") and (config.size, config.method, run.seed) == (10, "old", 1):
    os.mkdir("hanging")
    time.sleep(600)
if os.path.exists("fail") and config.method == "new" and config.rate > 1 and run.seed == 1:
    raise RuntimeError("diverged")
noise = random.Random(f"{config.method} {config.size} {run.seed}").gauss(0, 0.1)
return {"score": 5 * (config.method == "new") - abs(math.log10(config.rate * config.size**2)) + noise}
"""
TUNED = """
seeds: range(10,18)
tasks: {size: [1, 10]}
arms: {old: {method: old}, new: {method: new}}
tuning:
  seeds: [0, 1]
  trials: 4
  metric: score
  better: higher
  spaces:
    old: {rate: "tag(log, interval(0.001, 10))"}
    new: {rate: "tag(log, interval(0.001, 10))"}
correction: holm
claims:
  - {name: overall, test: improvement, metric: score, treated: new, control: old, better: higher, alpha: 0.05}
  - {name: same, test: equivalent, task: 1, metric: score, treated: new, control: old, margin: 0.5, alpha: 0.05}
  - {name: fine, test: not_worse, task: 10, metric: score, treated: new, control: old, better: higher, margin: 1, alpha: 0.05}
"""  # noqa: E501
LOOKS = """
seeds: range(10,19)
looks: [3, 6, 9]
arms: {old: {method: old}, new: {method: new}}
claims:
  - {name: gains, test: paired_t, metric: score, treated: new, control: old, better: higher, alpha: 0.05}
"""
RUN = ("mine.py", "-m", "mlflow=false", "experiment=protocol")


def register(lab, protocol, body=BODY):
    lab.study(body, CONFIG, "not_inputs=['hang', 'fail']")
    lab.write("mine.protocol.yaml", protocol)
    return lab.run("replab", "lock", "mine.py")


def trials(lab):
    return protocol_tables(lab.evidence("mine"))["trials.csv"].rows


def choices(lab):
    return {(row["arm"], row["task"]): row["rate"] for row in trials(lab) if row["chosen"]}


def claims(lab):
    return {row["claim"]: row for row in lab.table("claims", "mine")}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("tuned"))
    assert "32 units, 32 more for tuning" in register(lab, TUNED)
    assert "At most 64 units" in lab.run(*RUN, "dry_run=true") and not lab.outputs.exists()
    lab.run(*RUN)
    return lab


def test_each_arm_gets_the_same_trials_and_only_the_best_meets_the_protocols_seeds(tuned):
    rates = [row["rate"] for row in trials(tuned)][:4]
    assert [row["rate"] for row in trials(tuned)] == rates * 4
    assert sorted(np.floor(np.log10(rates))) == [-3, -2, -1, 0]
    nearest = {size: min(rates, key=lambda rate: abs(np.log(rate * size**2))) for size in (1, 10)}
    assert choices(tuned) == {(arm, size): nearest[size] for arm in ("old", "new") for size in (1, 10)}
    attempts = tuned.evidence("mine").attempts
    assert [attempt.unit.cohort for attempt in attempts] == ["tuning"] * 32 + ["protocol"] * 32
    assert all(a.unit.config["rate"] == nearest[a.unit.config["size"]] for a in attempts[32:])


def test_the_verdicts_use_the_chosen_settings_and_holms_levels(tuned):
    rows = claims(tuned)
    found = [(name, row["verdict"], row["grade"], row["n"]) for name, row in rows.items()]
    verdicts = {"overall": "supported", "same": "not_supported", "fine": "supported"}
    assert found == [(name, verdict, "full", "8") for name, verdict in verdicts.items()]
    assert (float(rows["overall"]["measured"]), float(rows["overall"]["p"])) == (1, 2 / 2**8)
    assert float(rows["same"]["level"]) == 0.05 and float(rows["fine"]["level"]) < 0.05
    results = [a for a in tuned.evidence("mine").attempts[32:] if a.unit.config["size"] == 10]
    results.sort(key=lambda attempt: (attempt.unit.config["method"], attempt.unit.seed))
    new, old = np.reshape([attempt.metrics["score"] for attempt in results], (2, 8))
    assert float(rows["fine"]["p"]) == pytest.approx(stats.ttest_1samp(new - old, -1, alternative="greater").pvalue)


def test_the_report_shows_the_trials_and_the_equal_budget(tuned):
    evidence = tuned.evidence("mine")
    [section] = protocol_sections(evidence, judging.claims(evidence))
    assert "4 trials on each task, on 2 seeds" in section.text and len(section.table.rows) == 4
    assert [sum(len(trace["x"]) for trace in figure.traces) for figure in section.figures] == [4] * 4


def test_a_kill_during_tuning_changes_no_choice(lab, tuned):
    register(lab, TUNED)
    lab.arm("hang")
    launch = lab.start(*RUN, "workers=1")
    wait_until((lab.path / "hanging").exists)
    launch.send_signal(signal.SIGKILL)
    launch.communicate()
    wait_until(lambda: not lab.evidence("mine").live)
    assert 0 < len(choices(lab)) < 4
    lab.disarm("hang")
    lab.run(*RUN)
    assert trials(lab) == trials(tuned)


def test_a_trial_with_a_failed_seed_comes_last_and_a_late_retry_changes_nothing(lab, tuned):
    register(lab, TUNED)
    lab.arm("fail")
    assert "1 of the 4 trials of new on 1 had a failed seed" in lab.run(*RUN)
    [failed] = {row["rate"] for row in trials(lab) if row["n"] == 1}
    before = choices(lab)
    assert failed == choices(tuned)["new", 1] != before["new", 1]
    lab.disarm("fail")
    assert "succeeded" in lab.run("mine.py", "mlflow=false", "method=new", f"rate={failed}", "seed=1", "retry=true")
    lab.run(*RUN, "retry=true")
    assert choices(lab) == before


def test_corrected_code_is_tuned_anew_and_the_first_verdict_stays(lab):
    protocol = LOOKS.replace("looks: [3, 6, 9]", "").replace("10,19", "10,13")
    tuning = "{seeds: 0, trials: 2, metric: score, better: higher, spaces: {new: {rate: 'choice(2, 3)'}}}"
    register(lab, f"{protocol}tuning: {tuning}", "return {'score': +config.rate * (run.seed + 1)}")
    lab.run(*RUN)
    lab.edit("mine.py", "+config.rate", "-config.rate")
    lab.run("replab", "lock", "mine.py", "--amend", "a wrong sign")
    lab.run(*RUN, "code=rerun")
    assert choices(lab) == {("new", None): 2}
    found = [(name, row["verdict"], float(row["measured"])) for name, row in claims(lab).items()]
    assert found == [("gains", "supported", 24), ("gains (amendment 1)", "not_supported", -12)]


def test_locked_trials_are_never_drawn_again(lab):
    register(lab, TUNED)
    before = json.loads((lab.path / "mine.lock.json").read_text())["entries"][0]["cells"]
    lab.edit("mine.py", "import replab", "import replab, scipy.stats.qmc\nscipy.stats.qmc.Sobol = None")
    lab.run("replab", "lock", "mine.py", "--amend", "another SciPy")
    assert json.loads((lab.path / "mine.lock.json").read_text())["entries"][1]["cells"] == before


def test_a_choice_at_the_edge_of_its_interval_is_noted(lab, tuned):
    protocol = LOOKS.replace("looks: [3, 6, 9]", "").replace("10,19", "10,12")
    tuning = "{seeds: 0, trials: 32, metric: score, better: higher, spaces: {new: {rate: 'interval(0.1, 0.2)'}}}"
    register(lab, f"{protocol}tuning: {tuning}")
    lab.run(*RUN)
    assert "near the edge of its interval from 0.1 to 0.2" in claims(lab)["gains"]["notes"]
    assert "edge" not in claims(tuned)["same"]["notes"]


def test_a_seed_is_seen_whatever_the_tuned_keys_were(lab):
    lab.study(BODY, CONFIG)("method=new", "rate=0.5", "seed=12")
    lab.write("mine.protocol.yaml", TUNED)
    assert "unseen seeds" in lab.run("replab", "lock", "mine.py", code=2)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[0, 1]", "[0, 12]", "share 12"),
        ('old: {rate: "tag(log, interval(0.001, 10))"}', "old: {}", "tuning.spaces.old is empty"),
        ("0.001, 10", "10, 10", "is empty"),
        ("0.001, 10", "0, 10", "above 0"),
        ('"tag(log, interval(0.001, 10))"', "[1, 2]", "choice(a, b)"),
        ("{method: old}", "{method: old, rate: 2}", "arms.old also fixes"),
        ("{rate:", "{size:", "size cannot be tuned"),
        ("{rate:", "{rat:", "rat"),
        ("  metric: score", "  metric: steps_to(score, 1)", "fewer are better"),
        ("  metric: score", "  metric: at(score)", "no summary of a curve"),
        ("task: 1, metric: score", "task: 1, metric: last(score, 10)", "Put it all in quotes"),
        ("test: improvement,", "test: improvement, folds: 5,", "folds is not one of"),
        ("trials: 4", "trials: 25001", "limited to 100,000"),
        ("correction: holm", "looks: [4, 4, 8]", "that rise"),
        ("correction: holm", "looks: [4, 6]", "must end at all its seeds"),
        ("margin: 0.5", "margin: 0", "margin: must be positive"),
        ("0.5, alpha: 0.05", "0.5, alpha: 0.01", "one alpha"),
        ("task: 1, ", "", "claims.same.task: choose from 1, 10"),
    ],
)
def test_a_bad_protocol_is_refused_at_the_lock_by_name(lab, old, new, cause):
    lab.study(BODY, CONFIG)
    lab.write("mine.protocol.yaml", TUNED.replace(old, new))
    assert cause in lab.run("replab", "lock", "mine.py", code=2)
    assert not (lab.path / "mine.lock.json").exists()


def test_the_lock_warns_of_shared_alpha_and_of_too_few_seeds(lab):
    said = register(lab, TUNED.replace("correction: holm", "").replace("10,18", "10,15"))
    assert "3 tests and no correction" in said and "overall has too few seeds" in said and "0.0625" in said


def test_an_early_verdict_ends_the_run_and_stays(lab):
    # The arms differ on the first six seeds. On the last three they differ the other way, and by far more.
    register(lab, LOOKS, "return {'score': (config.method == 'new') * (9 + run.seed % 3 if run.seed < 16 else -99)}")
    assert "likely too large" in lab.run(*RUN)
    first = claims(lab)["gains"]
    assert (first["verdict"], first["grade"], first["n"]) == ("supported", "full", "6")
    assert float(first["level"]) == pytest.approx(0.01202, abs=1e-5)
    assert "At most 0 units" in lab.run(*RUN, "dry_run=true")
    lab.run(*RUN)
    assert len(lab.evidence("mine").attempts) == 12
    lab.run("mine.py", "-m", "mlflow=false", "method=old,new", "seed=range(16,19)")
    assert claims(lab)["gains"] == first
    evidence = lab.evidence("mine")
    [[figure]] = [section.figures for section in protocol_sections(evidence, judging.claims(evidence))]
    upper, _, path = (trace["y"] for trace in figure.traces)
    assert upper == pytest.approx([3.710, 2.511, 1.993], abs=1e-3) and 0 < path[0] < upper[0] < path[1]


def test_a_failed_seed_stops_the_run_at_its_look_and_an_undecided_claim_takes_every_look(lab):
    body = "assert not (os.path.exists('fail') and run.seed == 11)\nreturn {'score': (config.method == 'new') * (-1) ** run.seed}"  # noqa: E501
    register(lab, LOOKS, body)
    lab.arm("fail")
    lab.run(*RUN, code=1)
    assert (len(lab.evidence("mine").attempts), claims(lab)["gains"]["verdict"]) == (6, "incomplete")
    lab.disarm("fail")
    assert "leave out seed=" in lab.run(*RUN, "seed=11", code=2)
    assert "early look" not in lab.run(*RUN, "retry=true")
    assert [claims(lab)["gains"][key] for key in ("verdict", "n")] == ["not_supported", "9"]


def test_under_holm_a_test_waits_only_for_missing_results_that_could_change_it(lab):
    protocol = """
    seeds: range(10,14)
    arms: {old: {method: old}, near: {method: near}, far: {method: far}, lost: {method: lost}}
    correction: holm
    claims:
      - &near {name: near, test: paired_t, metric: score, treated: near, control: old, better: higher, alpha: 0.05}
      - {<<: *near, name: far, treated: far}
      - {<<: *near, name: lost, treated: lost}
    """
    assert 0.025 < stats.ttest_1samp([1, 2, 3, 4], 0).pvalue < 0.05
    register(lab, protocol, "return {'score': {'old': 0, 'near': run.seed - 9, 'far': run.seed}[config.method]}")
    lab.run(*RUN, code=1)
    assert [row["verdict"] for row in claims(lab).values()] == ["incomplete", "supported", "incomplete"]
    assert "waits for" in claims(lab)["near"]["reason"]


@pytest.mark.parametrize(
    ("sweep", "values"),
    [
        ("int(interval(1, 4))", [1, 2, 3, 4]),
        ("choice(a, 'b c')", ["a", "a", "b c", "b c"]),
        ("range(0,4)", [0, 1, 2, 3]),
    ],
)
def test_trials_repeat_only_where_the_space_is_used_up(sweep, values):
    assert sorted(trial["key"] for trial in spaces.draw(spaces.read_space({"key": sweep}), 4)) == values


def test_a_narrow_interval_is_covered_evenly():
    drawn = [trial["key"] for trial in spaces.draw(spaces.read_space({"key": "interval(0.9990, 0.9999)"}), 16)]
    assert list(np.histogram(drawn, 4, (0.9990, 0.9999))[0]) == [4] * 4


@pytest.mark.full
def test_our_published_bundle_gives_its_choices_and_verdicts_again(lab):
    said = lab.run("replab", "verify", "--bundle", str(REPOSITORY / "docs/results/tuned/tuned.zip"))
    registered = json.loads((REPOSITORY / "conf/chebyshev/tuned.lock.json").read_text())["entries"][0]["sha256"]
    assert registered in said and "3 tables derived again" in said
    assert "overall: supported\ncar_mean: not_supported\npendulum_mean: supported" in said
