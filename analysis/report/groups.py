"""What the report shows of any study: its groups, compared on its main metric."""

import shlex

import numpy as np
import pandas as pd

from replab.analysis.compare.comparison import Comparison, compare
from replab.analysis.compare.curves import logged_curves, mean_curve
from replab.analysis.compare.samples import samples_of
from replab.analysis.frames import curve_frame, unit_frame
from replab.analysis.metrics import directions
from replab.analysis.report import parts
from replab.analysis.report.parts import Figure, Json, Section, dots, in_rows, label, thinned
from replab.analysis.tables import Table
from replab.launchers.errors import InputError
from replab.launchers.evidence.store import Evidence

TITLE = "Comparison of the groups"
COLOURS = (parts.BLUE, parts.VERMILION, parts.GREEN, parts.PURPLE, parts.ORANGE, parts.BLACK)
MOST_DOTS = 200


def comparison_of(evidence: Evidence) -> tuple[list[Section], dict[str, Table]]:
    command = shlex.join(["replab", "compare", "--study", evidence.folder.study])
    try:
        found = compare(samples_of(unit_frame(evidence)))
    except InputError as error:
        return [Section(TITLE, f"{command} cannot compare them: {error}.")], {}
    metric, shown = found.samples.metric, found.leading()
    notes = ["This comparison takes in every stored result, and changes no verdict."] if evidence.lock else []
    if metric.removeprefix("metric.") not in directions(evidence):
        notes.append(f"The study does not say which {metric} is better. If lower is: {command} --lower-is-better")
    if len(shown) < len(found.groups):
        notes.append(f"These are the best {len(shown)} of {len(found.groups)} groups. groups.csv has them all.")
    units = found.samples.units[np.isfinite(found.samples.units["value"])]
    table = Table.of(shown[["group", "n", "mean", "ci_low", "ci_high", "median", "failed", "missing"]])
    figures = [_results(found, units), *_curves(found, units, curve_frame(evidence))]
    section = Section(TITLE, found.sentence, figures, table, notes=[*notes, *found.notes])
    return [section], {"groups.csv": Table.of(found.groups), "pairs.csv": Table.of(found.pairs)}


def _results(found: Comparison, units: pd.DataFrame) -> Figure:
    shown, traces = Table.of(found.leading()).rows, list[Json]()
    for place, row in ((place, row) for place, row in enumerate(shown) if row["n"]):
        own = units[units["group"] == row["group"]].iloc[thinned(range(row["n"]), MOST_DOTS)]
        bars = {"array": [0 if row["ci_high"] is None else row["ci_high"] - row["mean"]], "color": parts.BLACK}
        mean = dots(place, [row["mean"]], ["mean"]) | {"marker": {"color": parts.BLACK, "symbol": "diamond", "size": 9}}
        traces += [dots(place, own["value"].tolist(), [f"seed {s}" for s in own["seed"]]), mean | {"error_x": bars}]
    caption = f"A dot for each seed, up to {MOST_DOTS}. The diamond is the mean of all, with its 95% interval."
    metric, layout = found.samples.metric, in_rows([row["group"] for row in shown])
    return Figure(
        f"{metric} of each group", caption, traces, label(metric), "", layout | {"height": max(380, layout["height"])}
    )


def _curves(found: Comparison, units: pd.DataFrame, curves: pd.DataFrame) -> list[Figure]:
    groups, figures = found.leading(len(COLOURS))["group"], []
    for name, points in logged_curves(curves, units[units["group"].isin(groups)], found.samples.metric).items():
        traces: list[Json] = []
        for group, colour, dash in zip(groups, COLOURS, ("solid", "dash", "dot") * 2, strict=False):
            if len(curve := mean_curve(points[points["group"] == group])):
                x, mean, low, high = np.where(np.isnan(curve), curve[:, 1:2], curve).T.tolist()
                band = {"fill": "toself", "fillcolor": colour, "opacity": 0.15, "mode": "none", "hoverinfo": "skip"}
                traces.append({"x": x + x[::-1], "y": low + high[::-1], "showlegend": False, **band})
                traces.append({"x": x, "y": mean, "name": label(group, 40), "line": {"color": colour, "dash": dash}})
        part = f" These are the best {len(groups)} of {len(found.groups)} groups." * (len(groups) < len(found.groups))
        caption = f"The mean over seeds, with its 95% interval, at the steps that every seed reached.{part}"
        figures.append(Figure(f"{name} along the way", caption, traces, "step", label(name), {"showlegend": True}))
    return figures
