"""The parts that a comparison's figures share. They keep a figure small, whatever the groups and their names."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from replab.analysis.compare.names import group_names, short_name
from replab.analysis.figures.description import LINE_STYLES, Figure, band, in_rows, label, marked_line
from replab.launchers.model.config import Json

LONGEST_NAME = 30
#: In pixels.
ROW_HEIGHT, AXIS_HEIGHT, LINES_HEIGHT, LEGEND_ROW_HEIGHT = 24, 80, 320, 20
#: A log axis needs positive values, of which the largest is this many times the smallest.
DECADES = 100


def brief_names(settings: pd.DataFrame, groups: Iterable[str]) -> tuple[str, list[str]]:
    """The keys, as a title, and each group's values of them. The title is empty where the names need none."""
    own = settings.loc[list(groups)]
    if len(own.columns) < 2 or list(own.index) != group_names(own):
        return "", [short_name(settings, name) for name in own.index]
    return ", ".join(own), [", ".join(row) for row in own.fillna("null").to_numpy()]


def rows_layout(names: Sequence[str]) -> Json:
    layout = in_rows(names)
    layout["yaxis"]["ticktext"] = list(map(label, _shortened(names)))
    return layout | {"height": AXIS_HEIGHT + ROW_HEIGHT * max(len(names), 3)}


def lines_figure(title: str, caption: str, lines: Mapping[str, np.ndarray], x: str, y: str, keys: str) -> Figure:
    """A line in a band for each array with rows of x, y, low and high. `keys` is the legend's title."""
    means = np.array([mean for rows in lines.values() for mean in rows[:, 1]])
    logarithmic, traces = spans_decades(means), []
    for index, (name, rows) in enumerate(zip(_shortened(list(lines)), lines.values(), strict=True)):
        xs, ys, low, high = np.where(np.isnan(rows), rows[:, 1:2], rows).T
        low = np.maximum(low, means.min() / 2) if logarithmic else low
        traces.append(band(xs.tolist(), low.tolist(), high.tolist(), LINE_STYLES[index][0]))
        traces.append(marked_line(index, xs.tolist(), ys.tolist(), name))
    title_of_legend = {"text": label(keys, 44), "side": "top", "font": {"size": 12}}
    layout = {
        # On a phone, the legend above the lines has a row for each.
        "height": LINES_HEIGHT + LEGEND_ROW_HEIGHT * (len(lines) + 1) * any(lines),
        "meta": {"height_without_legend": LINES_HEIGHT},
        "showlegend": any(lines),
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.01,
            "yanchor": "bottom",
            "maxheight": 0.5,
            "title": title_of_legend,
        },
        "yaxis": axis_for(logarithmic),
    }
    return Figure(title, caption, traces, label(x, 44), label(y, 28), layout)


def axis_for(logarithmic: bool) -> Json:
    return {"type": "log", "dtick": 1, "exponentformat": "power"} if logarithmic else {"type": "linear"}


def rows_title(keys: str, rows: int) -> str:
    """On as few lines as the height of the rows allows."""
    return label(keys, max(3 * rows, 16))


def spans_decades(values: np.ndarray) -> bool:
    """Whether a linear axis would crowd a quarter of them into its first tenth. A score that starts near 0 does not."""
    if not (len(values) and 0 < values.min() <= values.max() / DECADES):
        return False
    return bool(np.quantile(values, 0.25, method="lower") <= values.max() / 10)


def part_note(shown: int, count: int, kind: str = "groups") -> str:
    return f" These are the best {shown} of {count:,} {kind}." if shown < count else ""


def _shortened(names: Sequence[str]) -> list[str]:
    """Without the middle of a long name. Names that would then look alike are numbered."""
    half = LONGEST_NAME // 2 - 1
    short = [name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[-half:]}" for name in names]
    return short if len(set(short)) == len(short) else [f"{number}. {name}" for number, name in enumerate(short, 1)]
