"""Draws figures as vector PDF. The same figures give the same bytes."""

import contextlib
import html
import io
import logging
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colors, style, transforms
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.figure import Figure as Page
from matplotlib.figure import SubFigure

from replab.analysis.figures.description import HEIGHT, Figure
from replab.analysis.tables.saving import save_files
from replab.launchers.model.config import Json
from replab.launchers.terminal import say, warn

STYLE = {
    **{"font.size": 7, "legend.title_fontsize": 6, "axes.spines.top": False, "axes.spines.right": False},
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
DASHES = {"dot": ":", "dash": "--", "dashdot": "-."}
MARKERS = {"square": "s", "diamond": "D", "star": "*", "x": "X", "x-thin": "x"}
MARKERS |= {"triangle-down": "v", "triangle-up": "^"}
#: In inches: one column of a two-column paper, and the text of a one-column paper.
COLUMN_WIDTH, TEXT_WIDTH = 3.3, 4.8
POINTS_PER_PIXEL, PIXELS_WIDE, INCHES_PER_LINE, LETTERS_PER_INCH = 0.55, 560, 0.13, 16


def as_pdf(figures: Sequence[Figure], width: float = COLUMN_WIDTH) -> bytes:
    """One page with the figures below one another, each with its title, caption and legend."""
    heights = [_height(figure, width) for figure in figures]
    with style.context(["default", STYLE]), _without_chatter():
        page = FigureCanvasPdf(Page((width, sum(heights)), layout="constrained")).figure
        # Each has its own margins, so that long names on the left of one do not narrow the others.
        panels = page.subfigures(len(figures), squeeze=False, frameon=False, height_ratios=heights)[:, 0]
        for panel, figure in zip(panels, figures, strict=True):
            _draw(panel, figure, width)
        page.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return pdf.getvalue()


def write_pdfs(figures: Mapping[str, Figure], folder: Path) -> int:
    """Writes `<name>.pdf` for each figure, and returns how many it had to leave out."""
    files = {}
    for name, figure in figures.items():
        try:
            files[f"{name}.pdf"] = as_pdf([figure], TEXT_WIDTH)
        except (ValueError, KeyError, TypeError) as error:  # A study's own figure may use all of plotly.
            warn(f"{name}.pdf is not written, since {error} cannot be drawn; save it from the report as SVG")
    say(f"Figures in {folder}: {len(save_files(folder, files))}")
    return len(figures) - len(files)


@contextlib.contextmanager
def _without_chatter() -> Iterator[None]:
    """Matplotlib and fontTools log each step of embedding a font, and the log may be an application's."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.INFO))
    try:
        yield
    finally:
        logging.disable(before)


def _legend(figure: Figure, width: float) -> tuple[list[str], int]:
    """Its entries, and how many of them fit side by side."""
    shown = figure.traces if figure.layout.get("showlegend", len(figure.traces) > 1) else []
    names = [name for name in map(_name, shown) if name]
    longest = max((len(part) for name in names for part in name.splitlines()), default=0)
    return names, max(1, int(width * LETTERS_PER_INCH) // (longest + 10))


def _legend_title(figure: Figure, width: float) -> str:
    """The caption stands there too."""
    title = figure.layout.get("legend", {}).get("title", {}).get("text", "")
    return "\n".join(filter(None, [_wrapped(figure.caption, width), _text(title)]))


def _height(figure: Figure, width: float) -> float:
    names, columns = _legend(figure, width)
    lines = math.ceil(sum(len(name.splitlines()) for name in names) / columns)
    lines += len(_wrapped(figure.heading, width).splitlines()) + len(_legend_title(figure, width).splitlines())
    height = figure.layout.get("meta", {}).get("height_without_legend") or figure.layout.get("height", HEIGHT)
    return height * width / PIXELS_WIDE + lines * INCHES_PER_LINE


def _draw(panel: SubFigure, figure: Figure, width: float) -> None:
    axes, layout = panel.subplots(), figure.to_json()["layout"]
    for index, trace in enumerate(figure.traces):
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
    if figure.heading:
        panel.suptitle(_wrapped(figure.heading, width), fontsize=7)
    names, columns = _legend(figure, width)
    if names or figure.caption:
        entries = axes.get_legend_handles_labels() if names else ([], [])
        look: Json = {"ncols": columns, "frameon": False, "handlelength": 4}
        panel.legend(*entries, title=_legend_title(figure, width), loc="outside lower center", **look)


def _scatter(axes: Axes, trace: Json, colour: str) -> None:
    x, y, marker, look = np.array(trace["x"]), np.array(trace["y"]), trace.get("marker", {}), _line(trace, colour)
    mode, name = trace.get("mode", "lines+markers" if len(x) < 20 else "lines"), _name(trace)
    (path,) = axes.plot(x, y, drawstyle="steps-post" if trace.get("line", {}).get("shape") == "hv" else None, **look)
    path.set(visible="lines" in mode, label=name if "lines" in mode else "")
    if trace.get("fill") == "toself":
        axes.fill(x, y, color=trace.get("fillcolor", look["color"]), alpha=look["alpha"], linewidth=0)
    if bars := {axis: trace[f"error_{axis}"] for axis in "xy" if f"error_{axis}" in trace}:
        ends = {axis: np.array([b.get("arrayminus", b["array"]), b["array"]], float) for axis, b in bars.items()}
        axes.errorbar(x, y, ends.get("y"), ends.get("x"), "none", color="k", linewidth=0.8, capsize=2)
    defaults = {"symbol": "circle", "size": 6, "color": look["color"]}
    kinds = list(zip(*(np.broadcast_to(marker.get(k, v), len(x)).tolist() for k, v in defaults.items()), strict=True))
    for index, (symbol, size, own) in enumerate(dict.fromkeys(kinds if "markers" in mode else [])):
        mark = {"marker": MARKERS.get(symbol.removesuffix("-open"), "o"), "markersize": size * POINTS_PER_PIXEL}
        mark |= {"mec": own, "mfc": "none" if "open" in symbol else own, "mew": 0.7}
        if "lines" in mode and len(set(kinds)) == 1:  # On the line itself, so that the legend shows both.
            path.set(markevery=math.ceil(len(x) / marker.get("maxdisplayed", len(x))), **mark)
        else:
            these = [kind == (symbol, size, own) for kind in kinds]
            axes.plot(x[these], y[these], linestyle="", label="" if index or "lines" in mode else name, **mark)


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


def _name(trace: Json) -> str:
    """With a space before it, because matplotlib drops a legend's entry that starts with an underscore."""
    return f" {_text(trace['name'])}" if trace.get("name") and trace.get("showlegend", True) else ""


def _text(label: str) -> str:
    return html.unescape(label.replace("<br>", "\n")).replace("$", r"\$")


def _wrapped(text: str, width: float) -> str:
    return textwrap.fill(text, int(width * LETTERS_PER_INCH)).replace("$", r"\$")
