"""Seeded simulations: intervals cover as often as the docs say, and tests keep their level.

Each bound is widened by 3.5 standard errors of the simulation.
"""

import math

import pytest

from benchmarks import error_rates
from replab.analysis.statistics import tasks as task_statistics

each_kind = pytest.mark.parametrize("kind", error_rates.KINDS)


def margin(rate, trials):
    return 3.5 * math.sqrt(rate * (1 - rate) / trials)


@each_kind
@pytest.mark.parametrize("n", [3, 10])
def test_intervals_on_one_task_cover(kind, n):
    rates = error_rates.simulate(error_rates.intervals_on_one_task, kind, n, 400)
    promised = dict.fromkeys(rates, 0.95) | {"IQM": 0.93} | ({"mean": 0.83} if kind == "skewed" else {})
    if n < 10:
        assert math.isnan(rates.pop("IQM"))
    for name, rate in rates.items():
        assert rate > promised[name] - margin(promised[name], 400), name


@each_kind
def test_intervals_over_tasks_cover_at_ten_runs(kind, monkeypatch):
    monkeypatch.setattr(task_statistics, "RESAMPLES", 300)
    monkeypatch.setattr(task_statistics, "RESAMPLES_AT_ONCE", 300)
    rates = error_rates.simulate(error_rates.intervals_over_tasks, kind, 10, 250)
    promised = dict.fromkeys(rates, 0.93) | ({"mean over tasks": 0.91} if kind == "skewed" else {})
    assert math.isnan(rates.pop("median over tasks"))
    for name, rate in rates.items():
        assert rate > promised[name] - margin(promised[name], 250), name


@each_kind
@pytest.mark.parametrize("n", [3, 7])
def test_tests_keep_their_level(kind, n):
    rates = error_rates.simulate(error_rates.tests_of_no_difference, kind, n, 250)
    for name, rate in rates.items():
        assert rate < 0.05 + margin(0.05, 250), name
    assert rates["rank test"] > 0


@pytest.mark.parametrize("seeds", error_rates.SEEDS_WITH_EXAMPLES)
def test_tests_over_examples_keep_their_level(seeds):
    for name, rate in error_rates.simulate_examples(seeds, 400).items():
        assert abs(rate - 0.05) < margin(0.05, 400), name


@each_kind
@pytest.mark.parametrize("n", [3, 10])
@pytest.mark.parametrize("trial", [error_rates.tests_of_effects, error_rates.tests_of_steps_to])
def test_tests_of_effects_and_of_steps_to_keep_their_level(trial, kind, n):
    for name, rate in error_rates.simulate(trial, kind, n, 300).items():
        assert rate < 0.05 + margin(0.05, 300), name
        assert rate > 0 or n == 3, name
