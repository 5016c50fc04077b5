"""How often each 95% interval covers the truth, and how often each test rejects where there is no difference.

It prints the tables in docs/statistics.md. The tests run the same simulations, with fewer trials.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from replab.analysis import statistics
from replab.analysis.compare.across import rank_test
from replab.analysis.compare.interval import mean_interval
from replab.analysis.compare.observations import Results
from replab.analysis.statistics import tasks as task_statistics

TRIALS, TASKS, SIZES = 1000, 10, (3, 5, 10, 20)
Draw = Callable[..., np.ndarray]
#: Each kind of result, as a function of a standard normal variable.
KINDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"normal": np.positive, "skewed": np.exp, "tied": np.round}


class Truth(NamedTuple):
    mean: float
    iqm: float
    optimality_gap: float


@cache
def truth_of(kind: str) -> Truth:
    values = KINDS[kind](stats.norm.ppf((np.arange(10**6) + 0.5) / 10**6))
    return Truth(values.mean(), stats.trim_mean(values, 0.25), np.maximum(1 - values, 0).mean())


def covers(low: float | None, high: float | None, truth: float) -> float:
    """NaN where no interval is given."""
    return np.nan if low is None or high is None or np.isnan(low) else low - 1e-6 <= truth <= high + 1e-6


def rejects(p: float | None) -> bool:
    return p is not None and p < statistics.ALPHA


def intervals_on_one_task(draw: Draw, n: int, truth: Truth) -> dict[str, float]:
    first, second = draw(2, n)
    paired, welch = statistics.paired_test(first, second), statistics.welch_test(first, second)
    return {
        "mean": covers(*mean_interval(first)[1:], truth.mean),
        "paired difference": covers(paired.ci_low, paired.ci_high, 0),
        "Welch's difference": covers(welch.ci_low, welch.ci_high, 0),
        "IQM": covers(*statistics.interquartile_mean(first)[1:], truth.iqm),
    }


def intervals_over_tasks(draw: Draw, n: int, truth: Truth) -> dict[str, float]:
    """The tasks' scores share a distribution, so the median of their true means is that distribution's mean."""
    methods = {name: task_statistics.Scores(list(draw(TASKS, n))) for name in "ab"}
    found = task_statistics.stratified_bootstrap(methods, [("a", "b")], np.array([]))
    truths = {"mean": truth.mean, "median": truth.mean, "IQM": truth.iqm, "optimality gap": truth.optimality_gap}
    rates = {f"{name} over tasks": covers(*found["a"][1:, at], truths[name]) for at, name in enumerate(truths)}
    return rates | {"probability of improvement": covers(*found["a", "b"][1:], 0.5)}


def tests_of_no_difference(draw: Draw, n: int, _: Truth) -> dict[str, float]:
    """For the tests over tasks with one result each, n is the number of tasks."""
    (first, second), one_each = draw(2, n), draw(n, 3)
    independent, alike = draw(2, TASKS, n), draw(2, TASKS, n, shared=0.7)
    seeds = list(map(str, range(n)))
    return {
        "paired t-test": rejects(statistics.paired_test(first, second).p_value),
        "Welch's test": rejects(statistics.welch_test(first, second).p_value),
        "permutation test": rejects(statistics.permutation_test(first, second, True).p_value) if n <= 10 else np.nan,
        "rank test": rejects(rank_test(*([Results(runs, [None] * n) for runs in own] for own in independent))),
        "rank test, a seed's runs alike": rejects(
            rank_test(*([Results(runs, seeds) for runs in own] for own in alike))
        ),
        "improvement test, a seed's runs alike": rejects(statistics.improvement_test(*alike)[1]),
        "Friedman's test": rejects(task_statistics.friedman_test(np.array(list(map(statistics.ranks, one_each))))[1]),
        "Wilcoxon's test": rejects(task_statistics.wilcoxon_test(first - second, 0)[1]),
    }


def simulate(trial: Callable[[Draw, int, Truth], dict[str, float]], kind: str, n: int, trials: int) -> dict[str, float]:
    """The share of trials in which each event happened, or NaN where it never could."""
    rng = np.random.default_rng(0)

    def draw(*shape: int, shared: float = 0) -> np.ndarray:
        """`shared` is the correlation between one seed's runs of a method on different tasks."""
        by_seed = rng.normal(size=(shape[0], 1, shape[-1])) if shared else 0
        return KINDS[kind](np.sqrt(shared) * by_seed + np.sqrt(1 - shared) * rng.normal(size=shape))

    outcomes = [trial(draw, n, truth_of(kind)) for _ in range(trials)]
    defined = {name: [each[name] for each in outcomes if not np.isnan(each[name])] for name in outcomes[0]}
    return {name: float(np.mean(events)) if events else np.nan for name, events in defined.items()}


def main() -> None:
    # A tenth of the resamples, which would otherwise take half an hour.
    task_statistics.RESAMPLES = task_statistics.RESAMPLES_AT_ONCE = 500
    print(f"Percent of {TRIALS} trials, as {' / '.join(KINDS)}, at n = {SIZES}")
    for trial in (intervals_on_one_task, intervals_over_tasks, tests_of_no_difference):
        rates = [[simulate(trial, kind, n, TRIALS) for kind in KINDS] for n in SIZES]
        digits = 1 if trial is tests_of_no_difference else 0
        for name in rates[0][0]:
            cells = (" / ".join(f"{100 * rate[name]:.{digits}f}" for rate in size) for size in rates)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
