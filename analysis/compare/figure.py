"""The figures of a comparison, described once for both the report and the PDF files."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from replab.analysis.compare.curve_figures import MAX_CURVES, curve_figures
from replab.analysis.compare.display import MEASURES, is_approximate
from replab.analysis.compare.drawing import (
    axis_for,
    brief_names,
    lines_figure,
    part_note,
    rows_layout,
    rows_title,
    spans_decades,
)
from replab.analysis.compare.observations import results_by
from replab.analysis.compare.result import Comparison
from replab.analysis.figures.description import (
    BLACK,
    LINE_STYLES,
    MOST_DOTS,
    Figure,
    dots,
    estimate,
    label,
    line,
    rule_line,
    thinned,
)

CURVE_FILES = ["curves.pdf", *(f"curves-{number}.pdf" for number in range(2, MAX_CURVES + 1))]
CAPTIONS = "captions.txt"
PAPER_FILES = ("figure.pdf", "effects.pdf", "trend.pdf", *CURVE_FILES, "ranks.pdf", "profiles.pdf", CAPTIONS)
#: So that a figure fits a column of a paper: the rows of that of the effects, and the groups in one of several panels.
MOST_EFFECT_ROWS, MOST_GROUPS_IN_A_PANEL = 24, 8


def figures_of(comparison: Comparison, curves: pd.DataFrame | None = None) -> dict[str, list[Figure]]:
    """The panels of each figure, by the name of its file."""
    if comparison.samples.across:
        return _across_tasks(comparison)
    files = {
        "effects.pdf": [_effects(comparison)] if len(comparison.effects) else [],
        "figure.pdf": [_results(comparison)],
        "trend.pdf": list(_over_numeric_key(comparison)),
    }
    drawn = curve_figures(comparison, comparison.samples.curves if curves is None else curves)
    files |= {name: [figure] for name, figure in zip(CURVE_FILES, drawn, strict=False)}
    return {name: panels for name, panels in files.items() if panels}


def pdfs_of(
    comparison: Comparison, curves: pd.DataFrame | None = None, only: Collection[str] = PAPER_FILES
) -> dict[str, bytes]:
    """The figures without titles or captions, which a paper sets itself, and a file that has those as text."""
    from replab.analysis.figures.pdf import as_pdf

    files, captions = {}, []
    for name, panels in figures_of(comparison, curves).items():
        if name in only:
            files[name] = as_pdf([replace(panel, title="", caption="") for panel in panels])
            titles = "; ".join(panel.title for panel in panels)
            captions.append(f"{name}: {titles}. {panels[0].caption}".strip() + "\n")
    return files | {CAPTIONS: "".join(captions).encode(errors="backslashreplace")}


def _results(comparison: Comparison) -> Figure:
    shown, samples, traces = comparison.leading(), comparison.samples, []
    results = results_by(samples.units[samples.units["group"].isin(shown["group"])], "group")
    values = np.concatenate([each.values for each in results.values()])
    logarithmic = spans_decades(values)
    for place, row in enumerate(shown.itertuples()):
        if row.n:
            own = results[row.group]
            runs = thinned(sorted(zip((seed or "" for seed in own.seeds), own.values.tolist(), strict=True)), MOST_DOTS)
            named = {f"seed {seed}" if seed else f"run {n}": value for n, (seed, value) in enumerate(runs, 1)}
            low = values.min() / 2 if logarithmic and row.ci_low <= 0 else row.ci_low
            traces += [dots(place, named), estimate(place, "mean", row.mean, low, row.ci_high)]
    keys, names = brief_names(samples.settings, shown["group"])
    if shown["n"].nunique() > 1:
        names = [f"{name} (n\xa0=\xa0{n})" for name, n in zip(names, shown["n"], strict=True)]
    runs_text = "each run" if shown["n"].nunique() > 1 else f"each of the {shown['n'].iloc[0]} runs"
    caption = f"A dot for {runs_text}{f', up to {MOST_DOTS}' * int(shown['n'].max() > MOST_DOTS)}, and the mean with "
    caption += f"its 95% interval{' over seeds and examples' * samples.has_examples}."
    caption += part_note(len(shown), len(comparison.groups))
    layout = rows_layout(names) | {"xaxis": {"type": "log" if logarithmic else "linear"}}
    return Figure(
        f"{samples.metric} of each group",
        caption,
        traces,
        label(samples.metric, 36),
        rows_title(keys, len(names)),
        layout,
    )


def _effects(comparison: Comparison) -> Figure:
    """For each key, the mean at each of its values. The key with the largest share comes first."""
    means, settings = comparison.groups.set_index("group")["mean"], comparison.samples.settings.fillna("null")
    every = [term for term in comparison.effects["term"] if term in settings]
    keys = every[: MOST_EFFECT_ROWS // 2]
    names, traces, caption = list[str](), [], "The mean at each value of a key, over all values of the other keys."
    for key in keys:
        levels = means.groupby(settings[key], sort=False).mean()
        kept = thinned(
            levels.sort_values(ascending=comparison.lower_is_better, kind="stable").index.tolist(),
            MOST_EFFECT_ROWS // len(keys),
        )
        rows = list(range(len(names), len(names) + len(kept)))
        is_number = pd.to_numeric(levels.index, errors="coerce").notna().all()
        levels = levels[levels.index.isin(kept)] if is_number else levels[kept]
        names += [f"{key}={value}" for value in levels.index]
        traces.append(line(levels.tolist(), rows, "", BLACK, width=1) | {"mode": "lines+markers"})
    caption += " The dotted line is the mean of all."
    if len(names) < settings[every].nunique().sum():
        caption += " Only some values are drawn, with the best and the worst of each key."
    logarithmic = spans_decades(np.concatenate([trace["x"] for trace in traces]))
    layout = rows_layout(names) | {"shapes": [rule_line(float(means.mean()), "x")]}
    layout["xaxis"] = axis_for(logarithmic)
    metric = comparison.samples.metric
    return Figure(f"The effect of each key on {metric}", caption, traces, label(f"mean {metric}", 36), "", layout)


def _over_numeric_key(comparison: Comparison) -> Iterator[Figure]:
    """The means over the numeric key with the most values, with a line for each setting of the other keys."""
    measured = comparison.groups[comparison.groups["n"] > 0].set_index("group")[["mean", "ci_low", "ci_high"]]
    settings, metric = comparison.samples.settings.reindex(measured.index), comparison.samples.metric
    numbers = {key: pd.to_numeric(settings[key], errors="coerce").astype(float) for key in settings}
    counts = {key: values.nunique() for key, values in numbers.items() if np.isfinite(values).all()}
    if max(counts.values(), default=0) < 3:
        return
    key = max(counts, key=counts.__getitem__)
    others = settings.drop(columns=key).fillna("null")
    points = measured.assign(x=numbers[key], line=[", ".join(row) for row in others.to_numpy()])
    if points.groupby("line").size().max() < 3:  # As in a random search, where no two points share the other keys.
        return
    best_first = points.sort_values("mean", ascending=comparison.lower_is_better)["line"].unique()
    drawn = points[points["line"].isin(best_first[: len(LINE_STYLES)])]
    lines = {
        name: own.sort_values("x")[["x", "mean", "ci_low", "ci_high"]].to_numpy()
        for name, own in drawn.groupby("line", sort=False)
    }
    x = np.unique(points["x"])
    # A log axis fits where it spaces the values more evenly.
    logarithmic = (
        x[0] > 0
        and x[-1] >= 8 * x[0]
        and np.std(np.diff(np.log(x))) / np.ptp(np.log(x)) < np.std(np.diff(x)) / np.ptp(x)
    )
    caption = "Means with 95% intervals." + part_note(len(lines), len(best_first), "lines")
    figure = lines_figure(f"{metric} over {key}", caption, lines, key, metric, ", ".join(others))
    yield replace(
        figure, layout=figure.layout | {"xaxis": {"type": "log" if logarithmic else "linear", "exponentformat": "e"}}
    )


def _across_tasks(comparison: Comparison) -> dict[str, list[Figure]]:
    count, settings = comparison.tasks["group"].nunique(), comparison.samples.settings
    groups = comparison.leading().query("n > 0")
    traces = [estimate(place, "mean rank", rank, None, None) for place, rank in enumerate(groups["mean_rank"])]
    axis = f"mean rank over {comparison.tasks['task'].nunique()} tasks (1 is best)"
    keys, names = brief_names(settings, groups["group"])
    layout = rows_layout(names) | {"xaxis": {"range": [0.9, max(min(count, 20), groups["mean_rank"].max()) + 0.1]}}
    ranks = Figure(
        "Mean ranks", part_note(len(groups), count).strip(), traces, axis, rows_title(keys, len(names)), layout
    )
    if comparison.profiles.empty:
        return {"figure.pdf": [ranks]}
    caption = "95% intervals, from resampling the runs within each task. The median has none."
    if is_approximate(comparison, *groups["group"]):
        caption += " They are too narrow at under ten runs on a task, and at one there are none."
    profiles = comparison.profiles.set_index("group")[["threshold", "share", "ci_low", "ci_high"]]
    drawn = comparison.leading(len(LINE_STYLES)).query("n > 0")["group"]
    keys, names = brief_names(settings, drawn)
    lines = {name: profiles.loc[group].to_numpy() for name, group in zip(names, drawn, strict=True)}
    score, said = f"normalised {comparison.samples.metric}", caption.replace(" The median has none.", "")
    said += part_note(len(drawn), count)
    shares = lines_figure("Performance profiles", said, lines, score, "share of runs that do better", keys)
    shares.layout["yaxis"] = {"range": [0, 1]}
    return {"ranks.pdf": [ranks], "figure.pdf": _aggregates(comparison, caption, score), "profiles.pdf": [shares]}


def _aggregates(comparison: Comparison, caption: str, score: str) -> list[Figure]:
    groups = comparison.leading(MOST_GROUPS_IN_A_PANEL).query("n > 0")
    keys, names = brief_names(comparison.samples.settings, groups["group"])
    caption += part_note(len(groups), comparison.tasks["group"].nunique())
    figures = []
    for key, name in MEASURES.items():
        ends: Sequence[list[float]] = groups[[key, f"{key}_ci_low", f"{key}_ci_high"]].to_numpy().tolist()
        traces = [estimate(place, name, *row) for place, row in enumerate(ends)]
        axis = f"{name} (lower is better)" if key == "optimality_gap" else f"{name} of {score}"
        figures.append(
            Figure(
                f"The {name} over tasks",
                caption,
                traces,
                label(axis, 44),
                rows_title(keys, len(names)),
                rows_layout(names),
            )
        )
    return figures
