"""What a metric's name stands for in a run: a number that it returned, a summary of its curve, or its examples."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from replab.analysis.statistics import curves
from replab.analysis.statistics.curves import Curve
from replab.analysis.statistics.examples import ExampleScores
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.examples import (
    CLUSTER,
    EXAMPLE,
    EXAMPLES_FILE,
    SCALES,
    are_means,
    read_examples,
    scores_in,
)
from replab.launchers.model.config import Json, flatten
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.metric_names import CurveSummary, curve_summary, is_better_lower
from replab.launchers.terminal.lists import abridged

#: A run's curves by their part and then their name. Its own curves are the part None.
Parts = Mapping[object, Mapping[str, Curve]]
#: Episodes end at different steps, so a curve that has this share of the longest one's is taken to be whole.
NEARLY_ALL = 0.9


class Measured(NamedTuple):
    """One metric in several runs. A value is NaN where the run has none."""

    values: np.ndarray
    #: Of `steps_to`, whether each run got there. The value of one that did not is its last step.
    reached: np.ndarray | None = None
    #: Of `steps_to`, what it waits for, such as "loss <= 0.1".
    goal: str = ""
    #: Of a summary that depends on how long a run lasted, the last step of each.
    ends: np.ndarray | None = None

    @property
    def comparable(self) -> np.ndarray:
        return self.values if self.reached is None else curves.capped(self.values, self.reached)


def measured(attempts: Sequence[Attempt | None], metric: str, declared: Mapping[str, str]) -> Measured:
    """`declared` has the directions of metrics. A metric that was returned under a summary's name is no summary."""
    returned = any(attempt and metric in attempt.metrics for attempt in attempts)
    if returned or not (summary := curve_summary(metric)):
        return Measured(np.array([a.metrics.get(metric, math.nan) if a else math.nan for a in attempts], float))
    return summed_up([parts_of(a.curve(), summary.names) if a else {} for a in attempts], summary, declared)


def summed_up(runs: Sequence[Parts], summary: CurveSummary, declared: Mapping[str, str]) -> Measured:
    lower = is_better_lower(summary.name, declared)
    values, reached = np.full(len(runs), math.nan), np.zeros(len(runs), bool)
    ends = np.full(len(runs), math.nan)
    for place, parts in enumerate(runs):
        logs = logs_with(parts, summary.name)
        if logs and all(name in logged for logged in logs for name in summary.names):
            with np.errstate(invalid="ignore", over="ignore"):  # A run that diverged may have logged infinities.
                found = [_summary_of(logged, summary, lower) for logged in logs]
            values[place] = sum(value for value, _ in found) / len(found)
            reached[place] = all(arrived for _, arrived in found)
            ends[place] = min(logged[summary.name].steps[-1] for logged in logs)
    if summary.kind != "steps_to":
        return Measured(values, ends=None if summary.kind == "at" or summary.over else ends)
    return Measured(values, reached, f"{summary.name} {'<=' if lower else '>='} {summary.number:g}")


def uneven_ends_note(found: Measured) -> str:
    """A run that broke off, or whose table has no more values, still has a last value and a mean."""
    ends = np.array([]) if found.ends is None else found.ends[~np.isnan(found.ends)]
    if not len(ends) or not (early := ends < NEARLY_ALL * ends.max()).any():
        return ""
    return (
        f"{early.sum()} of {len(ends)} curves end early, the first at step {ends.min():g} of {ends.max():g}. "
        "The summary `at` compares runs at one step."
    )


def shortfall_note(found: Measured) -> str:
    """What became of the runs that ended too soon. For `steps_to`, also what counts as getting there."""
    if found.reached is None:
        return uneven_ends_note(found)
    known = ~np.isnan(found.values)
    if not len(ends := found.values[known & ~found.reached]):
        return f"Every run gets to {found.goal}."
    return (
        f"{len(ends)} of {known.sum()} runs never get to {found.goal}, so each run counts as at most "
        f"{ends.min():g}, where the first of those ends."
    )


def parts_of(points: Sequence[Json], names: Sequence[str]) -> Parts:
    """The curves of these names. A point without a step is at the step before it."""
    found: dict[object, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    step, nested = 0.0, any("." in name for name in names)
    for point in map(flatten, points) if nested else points:
        if isinstance(given := point.get("step"), int | float):
            step = given
        for name in names:
            if isinstance(value := point.get(name), int | float):
                found[str(point["part"]) if "part" in point else None][name].append((step, value))
    return {
        part: {name: _in_order(*np.array(pairs, float).T) for name, pairs in logged.items()}
        for part, logged in found.items()
    }


def curves_in(steps: np.ndarray, columns: Mapping[str, np.ndarray], rows: np.ndarray) -> dict[str, Curve]:
    """The curves in these rows of a table, where NaN is a value that was not logged. `steps` are those of the rows."""
    logged = {name: ~np.isnan(column[rows]) & ~np.isnan(steps) for name, column in columns.items()}
    return {name: _in_order(steps[own], columns[name][rows[own]]) for name, own in logged.items() if own.any()}


def logs_with(parts: Parts, name: str) -> list[Mapping[str, Curve]]:
    """The run's own curves if that name is among them, or else those of each part that has it."""
    own = parts.get(None, {})
    return [own] if name in own else [{**own, **part} for part in parts.values() if name in part]


def along(logged: Mapping[str, Curve], name: str, over: str | None) -> Curve | None:
    """The curve of that name, with the values of `over` for its steps, as far as those are known."""
    curve = logged[name]
    if over is None:
        return curve
    spent = curves.values_at(logged[over], curve.steps) if over in logged else np.full(len(curve.steps), math.nan)
    known = np.isfinite(spent)
    return _in_order(spent[known], curve.values[known]) if known.any() else None


def require_curves(attempts: Sequence[Attempt], metric: str, found: Measured) -> None:
    """Refuses a summary that has no value because its curve was never logged, as after a mistake in its name."""
    if (summary := curve_summary(metric)) and np.isnan(found.values).all():
        logged = list(dict.fromkeys(name for attempt in attempts for name in logged_names(attempt)))
        for name in summary.names:
            others = f"those that were logged are {abridged(logged)}" if logged else "no unit logged any"
            require(name in (*logged, "step"), f"{metric} needs a curve of {name}, and {others}")


def logged_names(attempt: Attempt) -> list[str]:
    return sorted({name for point in attempt.curve() for name in flatten(point)} - {"step", "part"})


def _in_order(steps: np.ndarray, values: np.ndarray) -> Curve:
    order = np.argsort(steps, kind="stable")
    return Curve(steps[order], values[order])


def _summary_of(logged: Mapping[str, Curve], summary: CurveSummary, lower_is_better: bool) -> tuple[float, bool]:
    """The value, and for `steps_to` whether the curve got there."""
    if summary.peak:
        step, _ = curves.peak(logged[summary.peak.name], summary.peak.kind == "min")
        return float(curves.values_at(logged[summary.name], step)), True
    if not (curve := along(logged, summary.name, summary.over)):
        return math.nan, False
    match summary.kind:
        case "steps_to":
            return curves.steps_to(curve, summary.number, lower_is_better)
        case "last":
            return curves.last(curve, int(summary.number)), True
        case "mean":
            return curves.mean_height(curve), True
        case "at":
            return float(curves.values_at(curve, summary.number)), True
    return curves.peak(curve, summary.kind == "min")[1], True


def examples_column(attempts: Sequence[Attempt], metric: str, values: Sequence[float]) -> str | None:
    """The column of the attempts' examples that has these `values` as its means, be it under another name or scale."""
    having = [(attempt, value) for attempt, value in zip(attempts, values, strict=True) if has_examples(attempt)]
    if not having:
        return None
    first = having[0][0]
    columns = read_examples(first.read(EXAMPLES_FILE))
    for name in sorted((name for name in first.metrics if name in columns), key=lambda name: name != metric):
        if are_means([value for _, value in having], [a.metrics.get(name, math.nan) for a, _ in having]):
            return name
    return None


def only_seeds_note(metric: str) -> str:
    return f"{metric} is no mean of the examples, so only the seeds count."


def has_examples(attempt: Attempt) -> bool:
    return EXAMPLES_FILE in attempt.files


def example_scores(attempts: Sequence[Attempt], column: str, values: Sequence[float]) -> list[ExampleScores]:
    """Each attempt's scores in that column, on the scale of its value. Raises InputError where they do not compare."""
    numbering, runs = ExampleNumbering(), []
    for attempt in attempts:
        columns = read_examples(attempt.read(EXAMPLES_FILE)) if has_examples(attempt) else {}
        scored = [place for place, cell in enumerate(columns.get(column, ())) if cell]
        require(scored, f"{attempt.unit.name} has no examples of {column}, and other units have")
        examples, scores, *clusters = (
            [columns[name][place] for place in scored] for name in (EXAMPLE, column, CLUSTER) if name in columns
        )
        runs.append(numbering.scores(attempt.unit.name, examples, np.array(scores_in(scores)), *clusters))
    means = np.array([run.values.mean() for run in runs])
    offset, factor = min(SCALES, key=lambda scale: np.abs(scale[0] + scale[1] * means - values).sum())
    return [replace(run, values=offset + factor * run.values) for run in runs]


class ExampleNumbering:
    """Gives an example the same number in every run, and a cluster too."""

    def __init__(self) -> None:
        self._examples: dict[object, int] = defaultdict(lambda: len(self._examples))
        self._clusters: dict[object, int] = defaultdict(lambda: len(self._clusters))
        self._cluster_of = np.empty(0, int)

    def scores(
        self, run: str, ids: Sequence[object], values: np.ndarray, clusters: Sequence[object] = ()
    ) -> ExampleScores:
        """An example whose cluster is empty, or not given, is a cluster of its own."""
        examples = np.fromiter(map(self._examples.__getitem__, ids), int, len(ids))
        order = np.argsort(examples, kind="stable")
        if len(twice := order[1:][np.diff(examples[order]) == 0]):
            raise InputError(
                f"{run} has the example {ids[twice[0]]} twice. Several answers to one question need ids of their "
                "own, and the question as their cluster"
            )
        known = len(self._cluster_of)
        if len(clusters) or known < len(self._examples):
            names = [(example,) if name == "" else name for example, name in zip_longest(ids, clusters, fillvalue="")]
            numbers = np.fromiter(map(self._clusters.__getitem__, names), int, len(ids))
            self._cluster_of = np.append(self._cluster_of, np.zeros(len(self._examples) - known, int))
            self._cluster_of[examples[examples >= known]] = numbers[examples >= known]
            if len(moved := np.flatnonzero(self._cluster_of[examples] != numbers)):
                raise InputError(f"{run} has the example {ids[moved[0]]} in another cluster than other runs have")
        return ExampleScores(examples[order], self._cluster_of[examples[order]], values[order])


def examples_text(runs: Sequence[ExampleScores]) -> str:
    """Such as "200 examples in 20 clusters"."""
    examples = np.count_nonzero(np.bincount(np.concatenate([run.examples for run in runs])))
    clusters = np.count_nonzero(np.bincount(np.concatenate([run.clusters for run in runs])))
    text = f"{examples:,} example{'s' * int(examples > 1)}"
    return text if clusters == examples else f"{text} in {clusters:,} cluster{'s' * int(clusters > 1)}"


def require_same_examples(first: ExampleScores, second: ExampleScores, names: str) -> None:
    """`names` says whose they are."""
    if not first.has_examples_of(second):
        shared = len(np.intersect1d(first.examples, second.examples))
        raise InputError(
            f"{names} have different examples ({len(first.values):,} and {len(second.values):,}, of which they "
            f"share {shared:,}), so their scores cannot be compared"
        )
