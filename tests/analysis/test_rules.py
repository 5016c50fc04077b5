"""Every kind of rule, on both sides of its threshold."""

import numpy as np
import pytest
from scipy import stats

from replab.analysis.verdicts import rules

CONTROL = np.random.default_rng(0).normal(size=8)
TREATED = CONTROL + np.random.default_rng(1).normal(1, 1, 8)
SIGNS = 1 - 2 * (np.arange(256)[:, None] >> np.arange(8) & 1)
P_VALUES = {
    "paired_t": stats.ttest_rel(TREATED, CONTROL).pvalue,
    "welch_t": stats.ttest_ind(TREATED, CONTROL, equal_var=False).pvalue,
    "permutation": np.mean(np.abs(SIGNS @ (TREATED - CONTROL)) >= abs((TREATED - CONTROL).sum()) - 1e-12),
}


@pytest.mark.parametrize(("test", "p"), P_VALUES.items())
@pytest.mark.parametrize(
    ("factor", "better", "holds"), [(1.001, "higher", True), (0.999, "higher", False), (1.5, "lower", False)]
)
def test_two_arms(test, p, factor, better, holds):
    rule = {"test": test, "metric": "m", "treated": "a", "control": "b", "better": better, "alpha": p * factor}
    finding = rules.two_arms(rule, CONTROL, TREATED)
    assert (finding.holds, finding.measured) == (holds, pytest.approx(TREATED.mean() - CONTROL.mean()))
    assert rules.two_arms(rule, TREATED, CONTROL).holds == (better == "lower")


@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
@pytest.mark.parametrize(
    ("test", "measured", "holds"),
    [
        *(("within", measured, True) for measured in (0.2, 0.4)),
        *(("within", measured, False) for measured in (0.1999, 0.4001)),
        *(("at_most", -5, True), ("at_most", 0.4, True), ("at_most", 0.4001, False)),
    ],
)
def test_tolerances_at_any_scale(test, measured, holds, scale):
    rule = {"measure": "x", "value": 0.3 * scale, "tolerance": 0.1 * scale}
    assert rules.ON_ENDPOINTS[test](rule, {"x": measured * scale}).holds == holds


def test_a_ratio_without_a_value_holds_no_rule():
    rule = {"measure": "1 / (x - x)", "value": 1, "tolerance": 9}
    assert not any(rules.ON_ENDPOINTS[test](rule, {"x": 1}).holds for test in ("within", "at_most", "rounds_to"))


RULE = {"metric": "m", "treated": "a", "control": "b", "better": "higher", "alpha": 0.05, "margin": 1}


@pytest.mark.parametrize("test", rules.ON_ARMS)
def test_no_test_holds_where_the_seed_is_never_used(test):
    control, treated = ([[value] * 10] if test == "improvement" else [value] * 10 for value in (0.5, 0.6))
    finding = rules.ON_ARMS[test](RULE | {"test": test}, control, treated)
    assert (finding.holds, finding.test.p_value) == (False, None)
    assert "one observation" in finding.reason


def test_a_large_p_does_not_read_as_a_lead():
    finding = rules.two_arms(RULE | {"test": "paired_t"}, [1, 2, 3], [2, 2, 2.01])
    assert finding.side == "a was not shown to be better"
    assert "did better" not in finding.reason


@pytest.mark.parametrize(("test", "shift", "sides"), [("paired_t", 0, 2), ("not_worse", 1, 1)])
def test_folds_widen_the_error(test, shift, sides):
    gains = TREATED - CONTROL
    t = (gains.mean() + shift) / np.sqrt(gains.var(ddof=1) * (1 / 8 + 1 / 3))
    finding = rules.ON_ARMS[test](RULE | {"test": test, "folds": 4}, CONTROL, TREATED)
    assert (finding.test.t, finding.test.p_value) == pytest.approx((t, sides * stats.t.sf(t, 7)))
