"""Against published sample sizes, the noncentral t distribution and a simulation."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from replab.analysis.compare import functions
from replab.analysis.compare.power import seeds_needed
from replab.analysis.statistics import equivalence_power, t_power
from replab.commands.compare import add_commands
from replab.launchers.model.errors import InputError
from replab.launchers.terminal.exits import OneLineParser


@pytest.mark.parametrize(("effect", "paired", "independent"), [(0.2, 199, 394), (0.5, 34, 64), (-0.8, 15, 26)])
def test_the_textbook_sizes_for_cohens_effects(effect, paired, independent):
    assert seeds_needed(effect * 3, [3]) == paired
    assert seeds_needed(effect * 3, [3, 3]) == independent


def test_the_size_is_the_first_with_the_power():
    def power(n):
        return stats.nct.sf(stats.t.ppf(0.995, 2 * n - 2), 2 * n - 2, np.sqrt(n / 2))

    n = seeds_needed(1, [1, 1], 0.9, alpha=0.01)
    assert power(n - 1) < 0.9 <= power(n)
    assert [seeds_needed(effect, [1]) for effect in (1e-9, 1e3, 1e12)] == [None, 2, 2]


@pytest.mark.parametrize("sds", [[1.5], [0.5, 2]])
def test_simulated_experiments_have_that_power(sds):
    n, rng = seeds_needed(1, sds), np.random.default_rng(0)
    samples = [rng.normal(mean, sd, (n, 20_000)) for mean, sd in zip([1, 0], sds, strict=False)]
    test = stats.ttest_1samp(*samples, 0) if len(sds) == 1 else stats.ttest_ind(*samples, equal_var=False)
    assert np.mean(test.pvalue < 0.05) == approx(t_power(1, sds, n), abs=0.01)  # 3.5 standard errors.


@pytest.fixture
def power(tmp_path, capsys):
    parser = OneLineParser()
    add_commands(parser.add_subparsers())

    def run(pilot, *flags):
        (tmp_path / "pilot.csv").write_text(pilot)
        args = parser.parse_args(["power", "--csv", str(tmp_path / "pilot.csv"), "--effect", "0.5", *flags])
        assert args.run(args) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("pilot", "answer"),
    [
        ("seed,a,b\n0,10,11\n1,20,22\n2,30,33\n", "34 seeds for each group give a paired t-test"),
        ("a,b\n1,11\n2,12\n3,13\n", "64 seeds for each group give Welch's test"),
        ("a,fixed\n1,7\n2,\n3,\n", "64 seeds for each group give Welch's test"),
        ("seed,a,b,c\n0,0,0.4,1\n1,0,1,2\n2,0,1.5,3\n", "34 seeds for each group give a paired t-test"),
    ],
)
def test_the_pilot_gives_the_design_and_the_spread(power, pilot, answer):
    assert power(pilot).splitlines()[-1].startswith(answer)


@pytest.mark.parametrize(
    ("pilot", "flags", "cause"),
    [
        ("a,b\n1,2\n", (), "no spread"),
        ("seed,a,b\n0,1,2\n1,2,3\n", (), "no spread"),
        ("a\n1\n2\n", ("--effect", "0"), "--effect"),
        ("a\n1\n2\n", ("--effect", "nan"), "--effect"),
        ("a\n1\n2\n", ("--power", "80"), "--power"),
        ("a\n1\n2\n", ("--margin", "0"), "above 0"),
        ("a\n1\n2\n", ("--margin", "0.5"), "smaller than --margin"),
    ],
)
def test_what_gives_no_answer_is_refused(power, pilot, flags, cause):
    with pytest.raises(InputError, match=cause):
        power(pilot, *flags)


@pytest.mark.parametrize(("difference", "margin", "sd"), [(0, 1, 1), (0.2, 0.5, 1), (0, 3, 1)])
def test_simulated_equivalence_tests_have_the_planned_power(difference, margin, sd):
    n = seeds_needed(difference, [sd], margin=margin)
    samples = np.random.default_rng(0).normal(difference, sd, (n, 20_000))
    above, below = (
        stats.ttest_1samp(samples, -margin, alternative="greater"),
        stats.ttest_1samp(samples, margin, alternative="less"),
    )
    planned = equivalence_power(difference, margin, sd, n)
    assert np.mean(np.maximum(above.pvalue, below.pvalue) < 0.05) == approx(planned, abs=0.01)
    assert equivalence_power(difference, margin, sd, n - 1) < 0.8 <= planned


def test_the_function_plans_for_a_margin():
    pilot = pd.DataFrame({"seed": [0, 1, 2] * 2, "arm": list("aaabbb"), "score": [10, 20, 30, 11, 22, 33]})
    plan = functions.power(pilot, "score", "arm", margin=0.5)
    assert plan.low < plan.seeds == seeds_needed(0, [1], margin=0.5) < plan.high
    assert f"{plan.seeds} seeds for each group give two one-sided paired t-tests" in str(plan)
    assert [seeds_needed(0, [1], margin=margin) for margin in (1e-9, 1e12)] == [None, 2]
