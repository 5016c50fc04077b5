"""Draws the figures that a report holds as vector PDF, from plotly's JSON."""

import html
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colors, style, transforms
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from replab.analysis.compare.figure import STYLE
from replab.analysis.report.parts import Json
from replab.launchers.errors import warn
from replab.launchers.terminal import say

FIGURE = re.compile(r'<script type="application/json" class="\w+" data-name="([\w-]+)">(.*?)</script>')
DASHES = {"dot": ":", "dash": "--", "dashdot": "-."}
MARKERS = {"square": "s", "diamond": "D", "star": "*", "x": "X", "x-thin": "x", "triangle-down": "v"}
#: In inches, and the points for each of the page's pixels.
WIDTH, SCALE = 4.8, 0.62


def write_pdfs(report: Path, folder: Path) -> bool:
    figures, written = FIGURE.findall(report.read_text(encoding="utf-8")), 0
    for name, text in figures:
        try:
            with style.context(["default", STYLE]):
                _drawn(json.loads(text)).savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
            written += 1
        except (ValueError, KeyError, TypeError) as error:  # A study's own figure may use all of plotly.
            warn(f"{name}.pdf is not written ({error}); save that figure from the report as SVG")
    say(f"Wrote {written} figures to {folder}")
    return written == len(figures)


def _drawn(spec: Json) -> Figure:
    layout = spec["layout"]
    figure = Figure(figsize=(WIDTH, layout.get("height", 380) * SCALE / 72 + 0.3), layout="constrained")
    axes = figure.subplots()
    for index, trace in enumerate(spec["data"]):
        if (kind := trace.get("type", "scatter")) not in ("scatter", "heatmap"):
            raise ValueError(f"only scatter and heatmap traces are drawn, and it has a {kind}")
        _heat_map(axes, trace) if kind == "heatmap" else _scatter(axes, trace, f"C{index}")
    for shape in layout.get("shapes", []):
        (x0, x1), (y0, y1), line = (shape["x0"], shape["x1"]), (shape["y0"], shape["y1"]), shape.get("line", {})
        frames = (axes.transAxes if shape.get(f"{axis}ref") == "paper" else axes.transData for axis in "xy")
        look = _line(line, "k") | {"transform": transforms.blended_transform_factory(*frames)}
        if shape["type"] == "rect":
            axes.fill([x0, x1, x1, x0], [y0, y0, y1, y1], alpha=shape.get("opacity"), **look)
        else:
            axes.plot([x0, x1], [y0, y1], **look)
    for name in "xy":
        axis, log = layout[f"{name}axis"], layout[f"{name}axis"].get("type") == "log"
        settings = {"label": _text(axis["title"]["text"])} | ({"scale": "log"} if log else {})
        if "tickvals" in axis:
            settings |= {"ticks": axis["tickvals"], "ticklabels": list(map(_text, axis["ticktext"]))}
        if "range" in axis:
            settings["lim"] = np.power(10.0, axis["range"]) if log else axis["range"]
        axes.set(**{name + key: value for key, value in settings.items()})
        if log:  # The default labels are formulas.
            getattr(axes, f"{name}axis").set_major_formatter("{x:g}")
            getattr(axes, f"{name}axis").set_minor_formatter("")
    figure.suptitle(_text(spec["title"]), fontsize=8)
    names = axes.get_legend_handles_labels()[1]
    if names and layout.get("showlegend", len(spec["data"]) > 1):
        figure.legend(loc="outside lower center", ncols=max(1, 72 // (max(map(len, names)) + 6)), frameon=False)
    return figure


def _scatter(axes: Axes, trace: Json, colour: str) -> None:
    x, y, marker, line = np.array(trace["x"]), np.array(trace["y"]), trace.get("marker", {}), trace.get("line", {})
    mode, colour = trace.get("mode", "lines+markers" if len(x) < 20 else "lines"), line.get("color", colour)
    name = _text(trace.get("name", "")) if trace.get("showlegend", True) else ""
    # Matplotlib's legend leaves out a name that starts with an underscore.
    look: dict[str, Any] = {"alpha": trace.get("opacity"), "label": re.sub("^_", " _", name)}
    if trace.get("fill") == "toself":
        axes.fill(x, y, color=trace.get("fillcolor", colour), alpha=look["alpha"], linewidth=0)
    if "lines" in mode:
        axes.plot(x, y, drawstyle="steps-post" if line.get("shape") == "hv" else None, **look, **_line(line, colour))
        del look["label"]
    for axis in "xy":
        if bars := trace.get(f"error_{axis}"):
            errors: dict[str, Any] = {
                f"{axis}err": np.array([bars.get("arrayminus", bars["array"]), bars["array"]], float)
            }
            axes.errorbar(x, y, fmt="none", color=bars.get("color", colour), linewidth=0.8, capsize=2, **errors)
    defaults = {"symbol": "circle", "size": 6, "color": colour}
    kinds = list(zip(*(np.broadcast_to(marker.get(k, v), len(x)).tolist() for k, v in defaults.items()), strict=True))
    for symbol, size, own in dict.fromkeys(kinds if "markers" in mode else []):
        these = np.array([kind == (symbol, size, own) for kind in kinds])
        shape = {"marker": MARKERS.get(symbol.removesuffix("-open"), "o"), "mfc": "none" if "open" in symbol else own}
        axes.plot(x[these], y[these], linestyle="", color=own, markersize=size * SCALE, mew=0.7, **shape, **look)
        look.pop("label", None)


def _heat_map(axes: Axes, trace: Json) -> None:
    scale, z = trace.get("colorscale", "viridis"), np.array(trace["z"], float)
    palette = scale.lower() if isinstance(scale, str) else colors.LinearSegmentedColormap.from_list("", scale)
    norm = (
        colors.CenteredNorm(trace["zmid"])
        if "zmid" in trace
        else colors.Normalize(trace.get("zmin"), trace.get("zmax"))
    )
    mesh = axes.pcolormesh(trace["x"], trace["y"], z, cmap=palette, norm=norm, edgecolors="face", linewidth=0.2)
    bar = axes.figure.colorbar(mesh, label=_text(trace.get("colorbar", {}).get("title", {}).get("text", "")))
    assert bar.solids
    bar.solids.set(rasterized=False, edgecolor="face")


def _line(line: Json, colour: str) -> dict[str, Any]:
    width, dashes = line.get("width", 2) * SCALE, DASHES.get(line.get("dash", ""), "-")
    return {"color": line.get("color", colour), "linewidth": width, "linestyle": dashes}


def _text(label: str) -> str:
    return html.unescape(label.replace("<br>", "\n"))
