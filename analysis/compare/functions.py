"""`replab.compare` and `replab.power`. The commands of those names call them, and their options have these names."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

import pandas as pd

from replab.analysis.compare.across import compare_across
from replab.analysis.compare.comparison import compare_groups
from replab.analysis.compare.power import Aim, SeedsNeeded, plan_seeds, plan_seeds_and_examples
from replab.analysis.compare.request import Labels, Request
from replab.analysis.compare.result import Comparison
from replab.analysis.compare.samples import samples_of
from replab.analysis.compare.scale import Scale
from replab.launchers.model.errors import require


def compare(
    runs: pd.DataFrame,
    metric: str | None = None,
    by: str | Sequence[str] | None = None,
    *,
    lower_is_better: bool | None = None,
    baseline: str | float | None = None,
    across: str | None = None,
    normalise: Scale | None = None,
    worst: float | None = None,
    seed: str | None = None,
    status: str | None = None,
    example: str | None = None,
    cluster: str | None = None,
    step: str | None = None,
    folds: int | None = None,
    label: Labels | None = None,
) -> Comparison:
    """Say which group of runs is better, by how much, and how surely. Bad input raises `InputError`.

    Args:
        runs: The result of `sweep` or `load_runs`, or any other DataFrame with a row for each run, example or step.
        metric: The column of results, or the summary of a curve, such as "max(accuracy)". A study's main metric is
            the default.
        by: The columns that make the groups. The default is a study's keys that differ, or else one group.
        lower_is_better: The default is what the study says, or else lower for a loss or an error, and higher for
            anything else. For `steps_to(m, x)`, it is said of m.
        baseline: Test each group against this one, and no other pairs. `3` will do for `size=3`.
        across: The column that names the task or data set. Scores of different tasks are never pooled raw.
        normalise: A CSV file or DataFrame with each task's `low` and `high`, or "none" if scores share a scale.
        worst: The score of a run that ended without a result. By default such runs are counted and left out.
        seed: The column of seeds, which pair the runs, if its name is not a usual one. "none" pairs nothing.
        status: The column that says how each run ended, if its name is not a usual one. "none" counts every row.
        example: The column that names the example, where each row is the score on one.
        cluster: The column that names each example's cluster. Examples of one cluster are not taken as independent.
        step: The column of steps, where each row is a point of a curve.
        folds: The number of folds, where the runs are those of a cross-validation.
        label: New names for groups, keys, values, tasks and metrics, as {"old": "new"}.
    """
    require(isinstance(runs, pd.DataFrame), f"the runs must be a pandas DataFrame, not a {type(runs).__name__}")
    require(worst is None or _is_finite(worst), f"--worst must be a finite number, not {worst!r}")
    require(folds is None or (isinstance(folds, Integral) and folds > 1), "--folds must be a whole number from 2 up")
    request = Request(
        metric=None if metric is None else str(metric),
        by=[] if by is None else [str(key) for key in (by if pd.api.types.is_list_like(by) else [by])],
        across=across,
        seed=seed,
        status=status,
        example=example,
        cluster=cluster,
        step=step,
        folds=folds,
        worst=worst,
        lower_is_better=lower_is_better,
        label=label or (),
    )
    samples = samples_of(runs, request)
    group = None if baseline is None else str(baseline).lower() if isinstance(baseline, bool) else str(baseline)
    if samples.across:
        return compare_across(samples, group, normalise)
    require(normalise is None, "--normalise needs --across, the key that names the task")
    return compare_groups(samples, group)


def power(
    runs: pd.DataFrame,
    metric: str | None = None,
    by: str | Sequence[str] | None = None,
    *,
    effect: float | None = None,
    margin: float | None = None,
    power: float = 0.8,
    baseline: str | float | None = None,
    worst: float | None = None,
    seed: str | None = None,
    status: str | None = None,
    lower_is_better: bool | None = None,
    example: str | None = None,
    cluster: str | None = None,
    step: str | None = None,
    folds: int | None = None,
) -> SeedsNeeded:
    """Say how many seeds or examples an experiment needs, from a pilot's spread. Bad input raises `InputError`.

    Args:
        runs: The pilot. It is read as by `compare`, which also explains the arguments that are not listed here.
        effect: The smallest difference that matters, in the metric's units.
        margin: Plan to show that the groups differ by less than this. `effect` is then their true difference, or 0.
        power: The chance of success to plan for.
    """
    if margin is None:
        require(effect and _is_finite(effect), "give --effect, a finite number other than 0, or else --margin")
    else:
        require(_is_finite(margin) and margin > 0, "--margin must be a finite number above 0")
        require(_is_finite(effect or 0) and abs(effect or 0) < margin, "--effect must be smaller than --margin")
    require(_is_finite(power) and 0 < power < 1, "--power must lie between 0 and 1, such as 0.8")
    pilot = compare(
        runs,
        metric,
        by,
        baseline=baseline,
        worst=worst,
        seed=seed,
        status=status,
        lower_is_better=lower_is_better,
        example=example,
        cluster=cluster,
        step=step,
        folds=folds,
    )
    require(not pilot.samples.across, f"seeds are planned for one task: pick one {pilot.samples.across} with --where")
    plan = plan_seeds_and_examples if pilot.samples.has_examples else plan_seeds
    return plan(pilot, Aim(effect or 0, power, margin))


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
