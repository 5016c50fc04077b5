"""Draws the figures that a report holds as vector PDF, from plotly's JSON."""

import html
import json
import re
from pathlib import Path

import numpy as np
from matplotlib import colors, style, transforms
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from replab.analysis.compare.figure import STYLE
from replab.analysis.report.parts import HEIGHT, Json
from replab.launchers.errors import warn
from replab.launchers.terminal import say

FIGURE = re.compile(r'<script type="application/json" class="\w+" data-name="([\w-]+)">(.*?)</script>')
DASHES = {"dot": ":", "dash": "--", "dashdot": "-."}
MARKERS = {"square": "s", "diamond": "D", "star": "*", "x": "X", "x-thin": "x", "triangle-down": "v"}
INCHES_WIDE, POINTS_PER_PIXEL = 4.8, 0.62


def write_pdfs(report: Path, folder: Path) -> int:
    """Returns how many figures it had to leave out."""
    figures, left_out = FIGURE.findall(report.read_text(encoding="utf-8")), 0
    for name, text in figures:
        try:
            with style.context(["default", STYLE, {"text.parse_math": True}]):
                _drawn(**json.loads(text)).savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
        except (ValueError, KeyError, TypeError) as error:  # A study's own figure may use all of plotly.
            warn(f"{name}.pdf is not written, since {error} cannot be drawn; save it from the report as SVG")
            left_out += 1
    say(f"Figures in {folder}: {len(figures) - left_out}")
    return left_out


def _drawn(data: list[Json], layout: Json, title: str) -> Figure:
    figure = Figure((INCHES_WIDE, layout.get("height", HEIGHT) * POINTS_PER_PIXEL / 72 + 0.3), layout="constrained")
    axes = figure.subplots()
    for index, trace in enumerate(data):
        {"scatter": _scatter, "heatmap": _heat_map}[trace.get("type", "scatter")](axes, trace, f"C{index}")
    for shape in layout.get("shapes", []):
        x, y = [shape["x0"], shape["x1"]], [shape["y0"], shape["y1"]]
        frames = (axes.transAxes if shape.get(f"{axis}ref") == "paper" else axes.transData for axis in "xy")
        draw, x, y = (axes.fill, x + x[::-1], sorted(y + y)) if shape["type"] == "rect" else (axes.plot, x, y)
        draw(x, y, transform=transforms.blended_transform_factory(*frames), **_line(shape, "k"))
    for name, axis in (("x", layout["xaxis"]), ("y", layout["yaxis"])):
        settings = {"label": _text(axis["title"]["text"])} | ({"lim": axis["range"]} if "range" in axis else {})
        if "tickvals" in axis:
            settings = {"ticks": axis["tickvals"], "ticklabels": list(map(_text, axis["ticktext"])), **settings}
        if axis.get("type") == "log":
            settings |= {"scale": "log"} | ({"lim": np.power(10.0, axis["range"])} if "range" in axis else {})
        axes.set(**{name + key: value for key, value in settings.items()})
    figure.suptitle(_text(title), fontsize=8)
    if (names := axes.get_legend_handles_labels()[1]) and layout.get("showlegend", len(data) > 1):
        figure.legend(loc="outside lower center", ncols=max(1, 72 // (max(map(len, names)) + 6)), frameon=False)
    return figure


def _scatter(axes: Axes, trace: Json, colour: str) -> None:
    x, y, marker, look = np.array(trace["x"]), np.array(trace["y"]), trace.get("marker", {}), _line(trace, colour)
    mode = trace.get("mode", "lines+markers" if len(x) < 20 else "lines")
    name = _text(trace.get("name", "")) if trace.get("showlegend", True) else ""
    if trace.get("fill") == "toself":
        axes.fill(x, y, color=trace.get("fillcolor", look["color"]), alpha=look["alpha"], linewidth=0)
    if "lines" in mode:
        axes.plot(x, y, drawstyle="steps-post" if trace.get("line", {}).get("shape") else None, label=name, **look)
    if errors := {f"{a}err": np.array(trace[f"error_{a}"]["array"], float) for a in "xy" if f"error_{a}" in trace}:
        axes.errorbar(x, y, errors.get("yerr"), errors.get("xerr"), "none", color="k", linewidth=0.8, capsize=2)
    defaults = {"symbol": "circle", "size": 6, "color": look["color"]}
    kinds = list(zip(*(np.broadcast_to(marker.get(k, v), len(x)).tolist() for k, v in defaults.items()), strict=True))
    for index, (symbol, size, own) in enumerate(dict.fromkeys(kinds if "markers" in mode else [])):
        these, shape = [kind == (symbol, size, own) for kind in kinds], MARKERS.get(symbol.removesuffix("-open"), "o")
        look = {"mfc": "none" if "open" in symbol else own, "label": "" if index or "lines" in mode else name}
        axes.plot(x[these], y[these], shape, color=own, markersize=size * POINTS_PER_PIXEL, mew=0.7, **look)


def _heat_map(axes: Axes, trace: Json, _: str) -> None:
    scale, z = trace.get("colorscale", "viridis"), np.array(trace["z"], float)
    palette = scale.lower() if isinstance(scale, str) else colors.LinearSegmentedColormap.from_list("", scale)
    norm = colors.CenteredNorm(trace["zmid"]) if "zmid" in trace else colors.Normalize(trace["zmin"], trace["zmax"])
    mesh = axes.pcolormesh(trace["x"], trace["y"], z, cmap=palette, norm=norm, edgecolors="face", linewidth=0.5)
    if solids := axes.figure.colorbar(mesh, label=_text(trace["colorbar"]["title"]["text"])).solids:
        solids.set(rasterized=False, edgecolor="face")


def _line(part: Json, colour: str) -> Json:
    line = {"color": colour, "width": 2, "dash": ""} | part.get("line", {})
    width, dashes = line["width"] * POINTS_PER_PIXEL, DASHES.get(line["dash"], "-")
    return {"color": line["color"], "linewidth": width, "linestyle": dashes, "alpha": part.get("opacity")}


def _text(label: str) -> str:
    return html.unescape(label.replace("<br>", "\n")).replace("$", r"\$")
