"""A figure one column wide, in which no meaning rests on colour."""

import io
import textwrap

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from replab.analysis.compare.comparison import Comparison
from replab.analysis.compare.interval import mean_interval

WIDTH = 3.3
STYLE = {
    **{"font.size": 8, "legend.fontsize": 7, "axes.spines.top": False, "axes.spines.right": False},
    # Publishers refuse Type 3 fonts, and a `$` in a name is no formula.
    **{"pdf.fonttype": 42, "text.parse_math": False},
}
#: Colour, dashes and marker of each group's curve.
LINES = (
    *(("#000000", "-", "o"), ("#d55e00", "--", "s"), ("#0072b2", ":", "^")),
    *(("#009e73", "-.", "D"), ("#cc79a7", "-", "v"), ("#777777", "--", "x")),
)
CURVE_IDS = ("unit_id", "attempt_id", "seed", "cell_id", "step")
MAX_CURVES = 2
MAX_POINTS = 200


def draw(comparison: Comparison, curves: pd.DataFrame | None = None) -> bytes:
    """Each result, with its group's mean and interval. Below it the metric's curve, or else the first two logged."""
    units = comparison.samples.units[np.isfinite(comparison.samples.units["value"])]
    shown, drawn = comparison.leading(), comparison.leading(len(LINES))["group"]
    labels = [_wrapped(f"{row.group} (n={row.n})".replace("(n=", "(n\xa0=\xa0"), 26) for row in shown.itertuples()]
    logged = _logged(curves, units[units["group"].isin(drawn)], comparison.samples.metric)
    heights = [0.6 + len(labels) * (0.1 + 0.13 * max(label.count("\n") + 1 for label in labels))]
    heights += [1.7] * len(logged)
    legend = sum(0.03 + 0.12 * len(_wrapped(name, 44).splitlines()) for name in drawn) + 0.2 if logged else 0
    with style.context(["default", STYLE]):
        figure = Figure(figsize=(WIDTH, sum(heights) + legend), layout="constrained")
        # Panels of their own, so that long names on the left of the first do not narrow the others.
        heights[-1] += legend
        top, *panels = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        _points(top.subplots(), units, shown, labels)
        part = f"; {len(shown)} of {len(comparison.groups)} groups" if len(shown) < len(comparison.groups) else ""
        top.supxlabel(_wrapped(f"{comparison.samples.metric} (mean, 95% interval{part})", 52), fontsize=8)
        lines = {}
        for panel, (name, points) in zip(panels, logged.items(), strict=True):
            axes = panel.subplots(subplot_kw={"xlabel": "step", "ylabel": _wrapped(name, 24)})
            for group, line in zip(drawn, LINES, strict=False):
                if _band(axes, points[points["group"] == group], line):
                    lines[_wrapped(group, 44)] = axes.lines[-1]
        if lines:
            title = f"{len(lines)} of {len(comparison.groups)} groups" if len(lines) < len(comparison.groups) else None
            panels[-1].legend(
                lines.values(), lines, loc="outside lower center", title=title, frameon=False, handlelength=4
            )
        figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return pdf.getvalue()


def mean_curve(points: pd.DataFrame) -> np.ndarray:
    """Rows of step, mean, low and high, over the steps that every unit spans, interpolating between its points."""
    units = [rows.sort_values("step", kind="stable") for _, rows in points.groupby("unit_id")]
    spans = points.groupby("unit_id")["step"]
    steps = np.unique(points["step"][points["step"].between(spans.min().max(), spans.max().min())])
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), MAX_POINTS)).round().astype(int)]
    values = np.transpose([np.interp(steps, unit["step"], unit["value"]) for unit in units])
    return np.array([(step, *mean_interval(row)) for step, row in zip(steps, values, strict=True)], dtype=float)


def _logged(curves: pd.DataFrame | None, units: pd.DataFrame, metric: str) -> dict[str, pd.DataFrame]:
    if curves is None or curves.empty:
        return {}
    curves = curves[curves["unit_id"].isin(units["unit_id"])]
    values = curves.select_dtypes("number").drop(columns=list(CURVE_IDS), errors="ignore").astype(float)
    names = [name for name in values if np.isfinite(values[name]).any()]
    points = curves[["unit_id", "step"]].assign(group=curves["unit_id"].map(units.set_index("unit_id")["group"]))
    chosen = [metric] if metric in names else names[:MAX_CURVES]
    return {name: points.assign(value=values[name])[np.isfinite(values[name])] for name in chosen}


def _points(axes: Axes, units: pd.DataFrame, groups: pd.DataFrame, labels: list[str]) -> None:
    for place, row in enumerate(groups.itertuples()):
        values = np.sort(units["value"][units["group"] == row.group])
        offsets = np.random.default_rng(0).uniform(0.12, 0.36, len(values))
        axes.plot(values, place + offsets, ".", color="0.55", markersize=3.5, markeredgewidth=0)
        axes.plot([row.ci_low, row.ci_high], [place - 0.08] * 2, "k|-", linewidth=1, markersize=4)
        axes.plot(row.mean, place - 0.08, "ko", markersize=3.5)
    axes.set_yticks(range(len(labels)), labels, fontsize=7)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)


def _band(axes: Axes, points: pd.DataFrame, line: tuple[str, str, str]) -> bool:
    if not len(curve := mean_curve(points)):
        return False
    (steps, mean, low, high), (colour, dashes, marker) = curve.T, line
    axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
    every = max(len(steps) // 5, 1)
    axes.plot(steps, mean, color=colour, linestyle=dashes, linewidth=1, marker=marker, markersize=3, markevery=every)
    axes.locator_params(nbins=5)
    return True


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=6, placeholder=" …")
