"""The figures of a comparison, described once for both the report and figure.pdf."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pandas as pd

from replab.analysis.compare.display import MEASURES, is_approximate, short_name
from replab.analysis.compare.interval import mean_interval
from replab.analysis.compare.result import Comparison
from replab.analysis.compare.samples import group_names
from replab.analysis.figures.description import (
    LINE_STYLES,
    MOST_DOTS,
    Figure,
    Json,
    band,
    dots,
    estimate,
    in_rows,
    label,
    marked_line,
)

CURVE_IDS = ("unit_id", "attempt_id", "seed", "cell_id", "step")
MAX_CURVES, MAX_POINTS = 2, 200
LINES_LAYOUT = {"height": 300, "showlegend": True}


def figures_of(comparison: Comparison, curves: pd.DataFrame | None = None) -> list[Figure]:
    if comparison.samples.across:
        return list(_across_tasks(comparison))
    units = comparison.samples.units[np.isfinite(comparison.samples.units["value"])]
    return [*_over_numeric_key(comparison), _results(comparison, units), *_logged_curves(comparison, units, curves)]


def for_paper(figures: Sequence[Figure]) -> list[Figure]:
    """Without titles, which a paper's own caption replaces, and with a caption that several share only once."""
    next_captions = [figure.caption for figure in figures[1:]]
    return [
        replace(figure, title="", caption="" if figure.caption == below else figure.caption)
        for figure, below in zip_longest(figures, next_captions)
    ]


def mean_curve(points: pd.DataFrame) -> np.ndarray:
    """Rows of step, mean, low and high, over the steps that every unit spans, interpolating between its points."""
    units = [rows.sort_values("step", kind="stable") for _, rows in points.groupby("unit_id")]
    spans = points.groupby("unit_id")["step"]
    steps = np.unique(points["step"][points["step"].between(spans.min().max(), spans.max().min())])
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), MAX_POINTS)).round().astype(int)]
    values = np.transpose([np.interp(steps, unit["step"], unit["value"]) for unit in units])
    return np.array([(step, *mean_interval(row)) for step, row in zip(steps, values, strict=True)], dtype=float)


def _results(comparison: Comparison, units: pd.DataFrame) -> Figure:
    shown, traces, metric = comparison.leading(), [], comparison.samples.metric
    for place, row in enumerate(shown.itertuples()):
        if row.n:
            own = enumerate(units[units["group"] == row.group].sort_values(["seed", "value"]).itertuples(), 1)
            traces.append(dots(place, {f"seed {run.seed}" if run.seed else f"run {n}": run.value for n, run in own}))
            traces.append(estimate(place, "mean", row.mean, row.ci_low, row.ci_high))
    caption = f"A dot for each run, up to {MOST_DOTS}, and the mean of all with its 95% interval."
    layout = in_rows([f"{row.group} (n\xa0=\xa0{row.n})" for row in shown.itertuples()])
    return Figure(
        f"{metric} of each group",
        caption + _part(len(shown), len(comparison.groups)),
        traces,
        label(metric),
        "",
        layout,
    )


def _over_numeric_key(comparison: Comparison) -> Iterator[Figure]:
    """The means over the numeric key with the most values, with a line for each setting of the other keys."""
    measured = comparison.groups[comparison.groups["n"] > 0].set_index("group")
    settings, metric = comparison.samples.settings.reindex(measured.index), comparison.samples.metric
    numbers = {key: pd.to_numeric(settings[key], errors="coerce").astype(float) for key in settings}
    counts = {key: values.nunique() for key, values in numbers.items() if np.isfinite(values).all()}
    if max(counts.values(), default=0) < 3:
        return
    key = max(counts, key=counts.__getitem__)
    points = measured.assign(x=numbers[key], line=group_names(settings.drop(columns=key))).sort_values("x")
    if points.groupby("line").size().max() < 3:  # As in a random search, where no two points share the other keys.
        return
    best_first = points.sort_values("mean", ascending=comparison.lower_is_better)["line"].unique()
    lines = {
        name: points.loc[points["line"] == name, ["x", "mean", "ci_low", "ci_high"]].to_numpy()
        for name in sorted(best_first[: len(LINE_STYLES)])
    }
    x = np.unique(points["x"])
    # A log axis fits where it spaces the values more evenly.
    logarithmic = (
        x[0] > 0
        and x[-1] >= 8 * x[0]
        and np.std(np.diff(np.log(x))) / np.ptp(np.log(x)) < np.std(np.diff(x)) / np.ptp(x)
    )
    layout = LINES_LAYOUT | {"showlegend": len(best_first) > 1, "xaxis": {"type": "log" if logarithmic else "linear"}}
    caption = "Means with 95% intervals." + _part(len(lines), len(best_first), "lines")
    yield Figure(f"{metric} over {key}", caption, _lines(lines), label(key), label(metric, 24), layout)


def _logged_curves(comparison: Comparison, units: pd.DataFrame, curves: pd.DataFrame | None) -> Iterator[Figure]:
    """The metric's own curve, or else the first that were logged."""
    if curves is None or curves.empty or "unit_id" not in units:
        return
    groups, metric = comparison.leading(len(LINE_STYLES))["group"], comparison.samples.metric
    group_of = units[units["group"].isin(groups)].set_index("unit_id")["group"]
    curves = curves[curves["unit_id"].isin(group_of.index)].reset_index(drop=True)
    owners = curves["unit_id"].map(group_of)
    # `load_curves` puts the config before the step, and the logged values after it.
    values = curves.loc[:, "step":].select_dtypes("number").drop(columns=list(CURVE_IDS), errors="ignore").astype(float)
    names = [name for name in values if np.isfinite(values[name]).any()]
    for name in [metric] if metric in names else names[:MAX_CURVES]:
        points = curves[["unit_id", "step"]].assign(value=values[name])[np.isfinite(values[name])]
        lines = {group: mean_curve(points[owners[points.index] == group]) for group in groups}
        thinned = f" Each is thinned to {MAX_POINTS} points." * any(len(line) == MAX_POINTS for line in lines.values())
        caption = f"Means over seeds, with 95% intervals.{thinned}{_part(len(groups), len(comparison.groups))}"
        yield Figure(f"{name} along the way", caption, _lines(lines), "step", label(name, 24), LINES_LAYOUT)


def _across_tasks(comparison: Comparison) -> Iterator[Figure]:
    groups = comparison.leading().query("n > 0")
    layout = in_rows([short_name(comparison, name) for name in groups["group"]])
    layout["height"] = round(layout["height"] * 0.7)  # A row holds one mark, and not a cloud of dots.
    traces = [estimate(place, "mean rank", rank, None, None) for place, rank in enumerate(groups["mean_rank"])]
    count, axis = comparison.tasks["group"].nunique(), f"mean rank over {comparison.tasks['task'].nunique()} tasks"
    ranks_layout = layout | {"xaxis": {"range": [0.9, count + 0.1]}}
    yield Figure("Mean ranks", _part(len(groups), count), traces, f"{axis} (1 is best)", "", ranks_layout)
    if comparison.profiles.empty:
        return
    caption = "95% intervals, from resampling the runs within each task."
    if is_approximate(comparison, *groups["group"]):
        caption += " They are too narrow at under ten runs on a task, and at one there are none."
    score = f"normalised {comparison.samples.metric}"
    for key, name in MEASURES.items():
        ends = groups[[key, f"{key}_ci_low", f"{key}_ci_high"]].to_numpy().tolist()
        traces = [estimate(place, name, *row) for place, row in enumerate(ends)]
        axis = f"{name} (lower is better)" if key == "optimality_gap" else f"{name} of {score}"
        yield Figure(f"The {name} over tasks", caption, traces, label(axis, 44), "", layout)
    profiles = comparison.profiles.set_index("group")[["threshold", "share", "ci_low", "ci_high"]]
    drawn = comparison.leading(len(LINE_STYLES)).query("n > 0")["group"]
    lines = {short_name(comparison, name): profiles.loc[name].to_numpy() for name in drawn}
    caption, layout = caption + _part(len(drawn), count), LINES_LAYOUT | {"yaxis": {"range": [0, 1]}}
    yield Figure(
        "Performance profiles", caption, _lines(lines), label(score, 44), "share of runs<br>that do better", layout
    )


def _lines(lines: Mapping[str, np.ndarray]) -> list[Json]:
    """A line in a band for each array with rows of x, y, low and high."""
    traces = []
    for index, (name, rows) in enumerate(lines.items()):
        if len(rows):
            x, y, low, high = np.where(np.isnan(rows), rows[:, 1:2], rows).T.tolist()
            traces += [band(x, low, high, LINE_STYLES[index][0]), marked_line(index, x, y, name)]
    return traces


def _part(shown: int, count: int, kind: str = "groups") -> str:
    return f" These are the best {shown} of {count} {kind}; groups.csv has them all." if shown < count else ""
