"""The verdict rules, on constructed evidence."""

from dataclasses import replace

import pytest
from scipy import stats

from chebyshev_exp.outputs import AUDIT_COLUMNS
from chebyshev_exp.report.odds import note_spread, odds_section
from chebyshev_exp.report.pendulum import stronger
from chebyshev_exp.report.tuning import tuning_sentences
from chebyshev_exp.results.claims import all_claims, sentences
from chebyshev_exp.results.findings import Findings
from chebyshev_exp.results.odds import odds_tables
from chebyshev_exp.results.parameters import parameter_audit
from chebyshev_exp.results.summary import summary
from chebyshev_exp.results.tuning import tuning
from constructed import plan, record, write_rows
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.local.outcome import outcome_of
from replab.launchers.model.units import Unit

T4_JOB = {"hf_job": "1", "gpus": ["Tesla T4"]}


class Constructed:
    def __init__(self, folder):
        self.folder = folder

    def add(self, overrides, best, but=(), other=None, **detected):
        """Seed 123, or a method's only seed, returns `best`, and the other seeds less."""
        units = [unit for unit in plan("chebyshev", *overrides.split()) if unit.seed not in but]

        def outcome(attempt):
            seed = attempt.unit.seed
            mean = best if len(units) == 1 or seed == 123 else best - 10
            metrics = {"grid_mean_return": mean, "regret": 99.39 - mean, "acting_parameters": 16, "terminated_share": 1}
            return {
                "metrics": metrics | {"grid_min_return": 0, "grid_max_return": 100} | (other(seed) if other else {})
            }

        record(self.folder, "chebyshev", units, outcome, **detected)
        return self

    def baselines(self, zoo_ars=96.67, **detected):
        return self.add("algo=analytic", 99.39, **detected).add("algo=zoo_ars", zoo_ars, **detected)

    def findings(self):
        return Findings(Evidence(StudyFolder(self.folder, "chebyshev")))

    def claim(self, name="ch_ars_return"):
        return next(claim for claim in all_claims(self.findings()) if claim.claim == name)


@pytest.fixture
def made(tmp_path):
    return Constructed(tmp_path)


@pytest.mark.parametrize(
    ("best", "holds"), [(98.95, True), (98.9, True), (99.0, True), (98.899, False), (99.001, False)]
)
def test_the_tolerance_is_005_either_way(made, best, holds):
    claim = made.baselines().add("", best).claim()
    assert (claim.verdict, claim.measured) == ("reproduced" if holds else "not_reproduced", best)


def test_the_right_number_in_the_wrong_order_is_not_reproduced(made):
    assert made.baselines(zoo_ars=99.0).add("", 98.95).claim().verdict == "not_reproduced"


def test_without_its_baseline_a_claim_is_incomplete_and_says_how_to_supply_it(made):
    claim = made.add("algo=analytic", 99.39).add("", 98.95).claim()
    assert claim.verdict == "incomplete" and "baselines.dir" in claim.reason
    assert made.claim("ch_ars_regret").verdict == "reproduced"


def test_one_missing_seed_makes_the_panel_incomplete(made):
    claim = made.baselines(**T4_JOB).add("", 98.95, but=[246], **T4_JOB).claim()
    assert (claim.verdict, claim.measured, claim.grade) == ("incomplete", None, "local")
    assert "246" in claim.reason
    assert not any(row.get("mean_return") for row in summary(made.findings()).rows if row["method"] == "ch_ars")


def test_one_missing_start_fails_its_unit_and_so_the_panel(made):
    def outcome(attempt):
        for name in attempt.unit.cell.outputs:
            write_rows(attempt.folder / name, ["x"], [[0]] * 99)
        (attempt.folder / "result.json").write_text('{"metrics": {"grid_mean_return": 98.95}, "facts": {}}')
        return vars(outcome_of(attempt, exit_code=0, timed_out=False))

    record(made.folder, "chebyshev", plan("chebyshev", "seed=246"), outcome)
    claim = made.baselines().add("", 98.95, but=[246]).claim()
    assert claim.verdict == "incomplete" and "failed (246)" in claim.reason


def test_a_toy_run_supports_no_claim(made):
    claim = made.baselines(**T4_JOB).add("profile=toy", 98.95, **T4_JOB).claim()
    assert (claim.verdict, claim.grade, claim.measured) == ("incomplete", "toy", None)


@pytest.mark.parametrize("overrides", ["degree=4", "algo.learning_rate=0.03", "seed=7", "planned_seeds=[7]"])
def test_an_exploratory_unit_enters_no_panel(made, overrides):
    assert made.baselines().add("", 90).add(overrides, 98.95).claim().measured == 90


@pytest.mark.parametrize(
    ("detected", "grade"),
    [
        (T4_JOB, "full"),
        ({}, "local"),
        ({"gpus": ["Tesla T4"]}, "local"),
        ({"hf_job": "1", "gpus": ["NVIDIA T400"]}, "local"),
    ],
)
def test_the_grade_comes_from_what_was_detected_and_not_from_the_flag(made, detected, grade):
    claim = made.baselines(**T4_JOB).add("hardware=t4", 98.95, **detected).claim()
    assert (claim.verdict, claim.grade) == ("reproduced", grade)
    assert any("T4 job" in deviation for deviation in claim.deviations) == (grade == "local")


def test_the_other_engine_is_no_second_chance(made):
    assert made.baselines().add("", 98.0).add("engine=sb3", 98.95).claim().verdict == "not_reproduced"


def test_reinforce_is_selected_by_its_own_episodes(made):
    made.add("algo=ch_reinforce", 98.62, other=lambda seed: {"selection_mean_return": float(seed == 369)})
    assert made.findings().selected(("mountaincar", "ch_reinforce")).unit.seed == 369


def test_stale_and_current_wordings_get_their_own_verdicts(made):
    made.baselines().add("", 98.95)
    for name in ("ch_ars_regret", "ch_ars_improvement"):
        assert (made.claim(name).verdict, made.claim(f"{name}_stale").verdict) == ("reproduced", "not_reproduced")
    assert {made.claim(name).verdict for name in ("aero2", "theorem_priority")} == {"unverified"}


@pytest.mark.parametrize(("highest", "verdict"), [(99.52, "reproduced"), (99.6, "not_reproduced")])
def test_the_second_hand_range_is_judged_beside_the_released_verdict(made, highest, verdict):
    made.add("algo=analytic", 99.39, other=lambda _: {"grid_min_return": 99.15, "grid_max_return": highest})
    assert made.claim("analytic_range").verdict == "unverified"
    assert made.claim("analytic_range (amendment 2)").verdict == verdict


def test_odds_count_whole_cohorts_and_change_no_verdict(made):
    def other(seed):
        cohort, member = divmod(seed - 1_000_000, 20)
        return {"grid_mean_return": [98.95, 97, 90, 98.95][cohort] - member, "terminated_share": float(member < 5)}

    made.baselines().add("seed=fresh cohorts=4", 0, but=[1_000_079], other=other)
    [row] = odds_tables(made.findings())["odds.csv"].rows
    assert (row["cohorts"], row["incomplete_cohorts"], row["selected_median"]) == (3, 1, 97)
    shares = [row[f"{name}_share"] for name in ("within_tolerance", "beat_baseline", "learnt")]
    assert shares == pytest.approx([1 / 3, 2 / 3, 1 / 4])
    assert row["within_tolerance_high"] == pytest.approx(stats.beta.ppf(0.975, 2, 2))
    assert row["iqm_low"] < row["iqm"] < row["iqm_high"]
    assert made.claim().verdict == "incomplete"


def test_a_share_is_never_rounded_to_all_or_none(made):
    made.baselines().add("seed=fresh cohorts=13", 0, other=lambda seed: {"terminated_share": seed != 1_000_001})
    [row] = odds_section(*odds_tables(made.findings()).values()).table.rows
    assert row["learnt"].startswith(">99% [") and row["learnt"].endswith(", >99%]")
    assert row["within_tolerance"].startswith("0% [0%, ")


@pytest.mark.parametrize(("ours", "network", "verb"), [(-150, -218, "beats"), (-300, -218, "does not beat")])
def test_the_sentence_that_answers_a_claim_follows_the_results(made, ours, network, verb):
    made.add("env=pendulum", ours)
    assert not sentences(made.findings(), all_claims(made.findings()))
    made.add("env=pendulum algo=zoo_ars", network).baselines().add("algo=zoo_sac", 99.5).add("algo=zoo_ppo", 93)
    second, fifth = sentences(made.findings(), all_claims(made.findings())).values()
    assert second.startswith("It beats 2 of 3: it scores 99.39, and they score 96.67 (ARS), 99.50 (SAC)")
    assert fifth.startswith(f"The polynomial {verb} the network, with {ours}.00 (claimed -150.8) against {network}.00")


def test_the_spread_under_rounding_is_shown_beside_its_verdict(made):
    made.add("env=pendulum algo.initial_scale=0.999999", -151).add("env=pendulum algo.initial_scale=1.000001", -150)
    pendulum, car = made.claim("pendulum_ch_ars_return"), made.claim()
    note_spread([pendulum, car], odds_tables(made.findings())["odds.csv"])
    assert "-151.00 to -150.00" in pendulum.reason
    assert "Exploratory" not in car.reason


def test_the_guess_at_ppos_settings_is_marked_beside_its_verdict(made):
    made.add("algo=ch_ppo seed=fresh cohorts=1 algo.n_steps=1024 algo.batch_size=64 algo.n_epochs=1", 108)
    claim = made.claim("ch_ppo_return")
    note_spread([claim], odds_tables(made.findings())["odds.csv"])
    assert "a guess at what they ran, gave 98.00 to 98.00" in claim.reason and claim.verdict == "incomplete"


def test_only_checkpoints_that_beat_the_polynomial_on_its_grid_are_named(made):
    made.add("env=pendulum", -150).add("env=pendulum algo=zoo_sac", -147).add("env=pendulum algo=zoo_ppo", -176)
    made.add("env=pendulum algo=zoo_tqc env.starts=2", -100)
    assert stronger(made.findings().shown()).endswith("is beaten by zoo_sac (-147.00, with 16).")
    assert "zoo_sac" in {row["method"] for row in parameter_audit(made.findings()).rows}


def test_tuning_ranks_the_chosen_setting_by_its_best_seed_and_by_its_mean(made):
    def returns(top, step):
        return lambda seed: {"grid_mean_return": top - step * (seed // 123)}

    # The authors' best seeds for these three are -150.80, -150.92 and -151.38.
    for std, top, step in ((0.3, -150, 1), (0.2, -152, 0.1), (0.5, -151, 2)):
        made.add(f"env=pendulum algo.delta_std={std}", 0, other=returns(top, step))
    made.add("env=pendulum algo.delta_std=0.1", -100, but=[0]).add("env=pendulum algo.delta_std=0.4", -100)
    table = tuning(made.findings())
    rows = {row["algo.delta_std"]: row for row in table.rows}
    assert set(rows) == {0.1, 0.2, 0.3, 0.5} and "mean" not in rows[0.1]
    assert (rows[0.3]["best_5"], rows[0.3]["reported_1"], rows[0.3]["mean"]) == (-154, -150.8, -164.5)
    oracle = stats.ttest_rel([-150 - n for n in range(30)], [-152 - n / 10 for n in range(30)])
    assert rows[0.2]["p_against_chosen"] == pytest.approx(oracle.pvalue)
    said = " ".join(tuning_sentences(table))
    assert "theirs is 0.500" in said and "1 rows of tuning.csv lack a seed" in said
    assert "place 1 of 3 by its best seed, and place 2 by its mean" in said


PAPER = {
    **{"analytic": 99.39, "zoo_ars": 96.67, "zoo_sac": 94.61, "zoo_ppo": 93.91},
    **{"ch_ars": 98.95, "ch_reinforce": 98.62, "ch_ppo": 98.0954},
}


@pytest.mark.parametrize(
    ("name", "changed", "holds"),
    [
        ("zoo_sac_margin", {"zoo_sac": 94.659}, True),
        ("zoo_sac_margin", {"zoo_sac": 94.661}, False),
        ("zoo_sac_margin", {"analytic": 99.439}, True),
        ("zoo_sac_margin", {"analytic": 99.441}, False),
        ("zoo_sac_margin", {"analytic": 99.49, "zoo_sac": 94.71}, False),
        ("chebyshev_ordering", {"ch_ppo": 98.619}, True),
        ("chebyshev_ordering", {"ch_ppo": 98.62}, False),
        ("ch_ars_improvement", {"ch_ars": 99.39 - 2.72 / 6.18 - 0.049}, True),
        ("ch_ars_improvement", {"ch_ars": 99.39 - 2.72 / 6.18 - 0.051}, False),
    ],
)
def test_margins_orderings_and_factors_on_both_sides(made, name, changed, holds):
    for method, best in (PAPER | changed).items():
        made.add(f"algo={method}", best, other=lambda seed: {"selection_mean_return": float(seed == 123)})
    assert made.claim(name).verdict == ("reproduced" if holds else "not_reproduced")


@pytest.mark.parametrize(("count", "holds"), [(4423, False), (4425, True), (4439, True), (4441, False)])
def test_a_parameter_factor_has_to_round_to_the_claimed_one(made, count, holds):
    made.add("", 98.95).add("algo=zoo_ars", 96.67, other=lambda _: {"acting_parameters": count})
    assert made.claim("parameter_reduction_executed").verdict == ("reproduced" if holds else "not_reproduced")
    verdicts = [made.claim(name).verdict for name in ("parameter_reduction", "parameter_reduction_stale")]
    assert verdicts == ["not_reproduced", "reproduced"]


@pytest.mark.parametrize(("gain", "holds"), [(-1, True), (0.05, True), (0.0501, False)])
def test_the_theorem_allows_a_gain_of_005(made, gain, holds):
    def outcome(attempt):
        row = dict.fromkeys(AUDIT_COLUMNS, 1) | {"best_return": 99.5 + gain, "searched_return": 99.5}
        write_rows(attempt.folder / "audit.csv", AUDIT_COLUMNS, [row.values()])
        return {"metrics": {"grid_mean_return": 99.5 + gain}}

    record(made.folder, "chebyshev", plan("chebyshev", "algo=least_effort"), outcome)
    claim = made.claim("theorem_consequence")
    assert (claim.verdict, claim.measured) == ("reproduced" if holds else "not_reproduced", pytest.approx(gain))


def test_an_attempt_under_another_lock_does_not_count(made):
    [unit] = plan("chebyshev", "algo=analytic")
    foreign = Unit(replace(unit.cell, standing=replace(unit.cell.standing, protocol_hash="0" * 64)), 0)
    record(made.folder, "chebyshev", [foreign], lambda _: {"metrics": {"grid_mean_return": 99.39}})
    claim = made.add("", 98.95).claim("ch_ars_regret")
    assert claim.verdict == "incomplete" and "another lock" in claim.gaps[0]
