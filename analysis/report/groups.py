"""What the report shows of any study: its groups, compared on its main metric."""

import numpy as np

from replab.analysis.compare.comparison import compare
from replab.analysis.compare.figure import LINES, logged_curves, mean_curve
from replab.analysis.compare.samples import samples_of
from replab.analysis.frames import curve_frame, unit_frame
from replab.analysis.report.parts import BLACK, MOST_DOTS, Figure, Json, Section, dots, in_rows, label, line
from replab.analysis.tables import Table
from replab.launchers.errors import InputError
from replab.launchers.evidence.store import Evidence
from replab.launchers.status import planned_units

TITLE = "Comparison of the groups"


def comparison_of(evidence: Evidence) -> tuple[Section, dict[str, Table]]:
    every = list(planned_units(evidence))
    # A pilot's many settings would bury the protocol's arms, and its seeds would flatter the ones that it picked.
    compared = [unit for unit in every if not unit.exploratory] or every
    try:
        found = compare(samples_of(unit_frame(evidence, compared)))
    except InputError as error:
        return Section(TITLE, f"replab compare says: {error}."), {}
    metric, units = found.samples.metric, found.samples.units[np.isfinite(found.samples.units["value"])]
    table, traces = Table.of(found.leading()), list[Json]()
    for place, row in ((place, row) for place, row in enumerate(table.rows) if row["n"]):
        own, margin = units[units["group"] == row["group"]], 0 if row["n"] < 2 else row["ci_high"] - row["mean"]
        mean = {"marker": {"symbol": "diamond", "size": 9}, "error_x": {"array": [margin]}}
        traces += [dots(place, {f"seed {run.seed}": run.value for run in own.itertuples()})]
        traces += [dots(place, {"mean": row["mean"]}, BLACK) | mean]
    caption = f"A dot for each seed, up to {MOST_DOTS}, and the mean of all with its 95% interval."
    caption += _part(len(table.rows), len(found.groups))
    layout = in_rows([row["group"] for row in table.rows])
    figures = [Figure(f"{metric} of each group", caption, traces, label(metric), "", layout)]
    groups, curves = found.leading(len(LINES))["group"], curve_frame(evidence, units=compared)
    for name, points in logged_curves(curves, units[units["group"].isin(groups)], metric).items():
        traces = []
        for group, (colour, *_), dash in zip(groups, LINES, ("solid", "dash", "dot") * 2, strict=False):
            if len(curve := mean_curve(points[points["group"] == group])):
                x, y, low, high = np.where(np.isnan(curve), curve[:, 1:2], curve).T.tolist()
                band = {"fill": "toself", "fillcolor": colour, "opacity": 0.15, "mode": "none", "hoverinfo": "skip"}
                traces += [line(x + x[::-1], low + high[::-1], "", colour) | band]
                traces += [line(x, y, label(group, 40), colour, dash=dash)]
        caption = "Means over seeds, with 95% intervals." + _part(len(groups), len(found.groups))
        figures.append(Figure(f"{name} along the way", caption, traces, "step", label(name)))
    more = "This decides no claim. For another metric, grouping or better direction, use replab compare."
    more += f" It also has the {len(every) - len(compared)} exploratory units, left out here." * (
        len(compared) < len(every)
    )
    section = Section(TITLE, "\n\n".join([found.sentence, *found.notes, more]), figures, table)
    return section, {"groups.csv": Table.of(found.groups), "pairs.csv": Table.of(found.pairs)}


def _part(shown: int, groups: int) -> str:
    return f" These are the best {shown} of {groups} groups; groups.csv has them all." if shown < groups else ""
