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
    outcome = rules.two_arms(rule, CONTROL, TREATED)
    assert (outcome.holds, outcome.measured) == (holds, pytest.approx(TREATED.mean() - CONTROL.mean()))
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
