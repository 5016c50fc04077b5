"""How often each 95% interval covers the truth, and how often each test rejects where there is no difference.

It prints the tables in docs/statistics.md. The tests run the same simulations, with fewer trials.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from replab.analysis import statistics
from replab.analysis.compare.across import rank_test
from replab.analysis.compare.interval import mean_interval
from replab.analysis.compare.observations import Results, t_test
from replab.analysis.statistics import curves
from replab.analysis.statistics import tasks as task_statistics
from replab.analysis.statistics.effects import example_effects, grid_effects
from replab.analysis.statistics.examples import ExampleScores

TRIALS, TASKS, SIZES = 1000, 10, (3, 5, 10, 20)
EXAMPLES, CLUSTERS, SEEDS_WITH_EXAMPLES = 200, 20, (1, 3, 10)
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


def example_scores(rng: np.random.Generator, methods: int, seeds: int, clusters: np.ndarray) -> np.ndarray:
    """Of methods that are equally good, though each suits some examples and clusters, and has luck with its seeds."""
    difficulty = rng.normal(size=EXAMPLES)
    suits = rng.normal(size=(methods, 1, EXAMPLES)) + rng.normal(size=(methods, 1, EXAMPLES))[..., clusters] / 2
    # With one seed, the test is about that seed's runs.
    luck = rng.normal(size=(methods, seeds, 1)) / 10 if seeds > 1 else 0
    return difficulty + suits + luck + rng.normal(size=(methods, seeds, EXAMPLES))


def tests_over_examples(rng: np.random.Generator, seeds: int) -> dict[str, float]:
    def results(runs: np.ndarray, like: ExampleScores) -> Results:
        return Results(runs.mean(axis=1), list(map(str, range(seeds))), [replace(like, values=run) for run in runs])

    events, ids = {}, np.arange(EXAMPLES)
    for layout, clusters in {"examples": ids, "clusters": ids % CLUSTERS}.items():
        like, scores = ExampleScores(ids, clusters, np.zeros(EXAMPLES)), example_scores(rng, 4, seeds, clusters)
        for scale, values in {"scores": scores, "0/1 scores": (scores > -1).astype(float)}.items():
            test = t_test(results(values[0], like), results(values[1], like), None, "")
            events[f"two groups, {layout}, {scale}"] = rejects(test["p"])
            effect = example_effects(values.reshape(2, 2, seeds, EXAMPLES), like)[0]
            events[f"a key's effect, {layout}, {scale}"] = rejects(effect.p)
    return events


def tests_of_effects(draw: Draw, n: int, _: Truth) -> dict[str, float]:
    """On a 3 x 2 x 2 grid, where the last key matters and the first does not."""
    results = draw(3, 2, 2, n) + np.array([0, 2])[:, None]
    shared = results + 2 * draw(n)
    main, _, _, pair, *_ = grid_effects(shared, shared_seeds=True)
    uneven = grid_effects(shared + draw(3, 1, 1, n), shared_seeds=True)[0]
    return {
        "a key's effect": rejects(grid_effects(results, shared_seeds=False)[0].p),
        "a key's effect, shared seeds": rejects(max(main.p, main.p_by_seed)),
        "a pair's effect, shared seeds": rejects(max(pair.p, pair.p_by_seed)),
        "a key's effect that varies by seed": rejects(max(uneven.p, uneven.p_by_seed)),
    }


def tests_of_steps_to(draw: Draw, n: int, _: Truth) -> dict[str, float]:
    """Both methods learn alike, and a sixth to a half of their runs are short of the goal at step 100."""

    def rejects_with(lengths: tuple[int, int]) -> bool:
        found = []
        for length in lengths:
            steps = np.arange(1.0, length + 1)
            for slowness in draw(n):
                curve = curves.Curve(steps, steps / max(85 + 25 * slowness, 1))
                found.append(curves.steps_to(curve, 1, lower_is_better=False))
        first, second = curves.capped(*map(np.array, zip(*found, strict=True))).reshape(2, n)
        return rejects(statistics.paired_test(first, second).p_value)

    return {"steps_to": rejects_with((100, 100)), "steps_to, one group runs longer": rejects_with((100, 300))}


def simulate_examples(seeds: int, trials: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    return shares([tests_over_examples(rng, seeds) for _ in range(trials)])


def simulate(trial: Callable[[Draw, int, Truth], dict[str, float]], kind: str, n: int, trials: int) -> dict[str, float]:
    rng = np.random.default_rng(0)

    def draw(*shape: int, shared: float = 0) -> np.ndarray:
        """`shared` is the correlation between one seed's runs of a method on different tasks."""
        by_seed = rng.normal(size=(shape[0], 1, shape[-1])) if shared else 0
        return KINDS[kind](np.sqrt(shared) * by_seed + np.sqrt(1 - shared) * rng.normal(size=shape))

    return shares([trial(draw, n, truth_of(kind)) for _ in range(trials)])


def shares(outcomes: list[dict[str, float]]) -> dict[str, float]:
    """The share of trials in which each event happened, or NaN where it never could."""
    defined = {name: [each[name] for each in outcomes if not np.isnan(each[name])] for name in outcomes[0]}
    return {name: float(np.mean(events)) if events else np.nan for name, events in defined.items()}


def main() -> None:
    # A tenth of the resamples, which would otherwise take half an hour.
    task_statistics.RESAMPLES = task_statistics.RESAMPLES_AT_ONCE = 500
    print(f"Percent of {TRIALS} trials, as {' / '.join(KINDS)}, at n = {SIZES}")
    intervals = (intervals_on_one_task, intervals_over_tasks)
    for trial in (*intervals, tests_of_no_difference, tests_of_effects, tests_of_steps_to):
        rates = [[simulate(trial, kind, n, TRIALS) for kind in KINDS] for n in SIZES]
        digits = 0 if trial in intervals else 1
        for name in rates[0][0]:
            cells = (" / ".join(f"{100 * rate[name]:.{digits}f}" for rate in size) for size in rates)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"With {EXAMPLES} examples, at {SEEDS_WITH_EXAMPLES} seeds")
    by_seeds = [simulate_examples(seeds, TRIALS) for seeds in SEEDS_WITH_EXAMPLES]
    for name in by_seeds[0]:
        print(f"| {name} | {' | '.join(f'{100 * rate[name]:.1f}' for rate in by_seeds)} |")


if __name__ == "__main__":
    main()
