"""Describes a figure in plotly's JSON, which is written directly because plotly's Python classes are slow to import."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from replab.launchers.model.config import Json

T = TypeVar("T")

#: Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7"
BLACK, GREY = "#000000", "#777777"
DIVERGING = [[0, "#B35806"], [0.5, "#F7F7F7"], [1, "#542788"]]
#: Colour, dashes and marker of lines that can be told apart in black and white too.
LINE_STYLES = (
    *((BLACK, "solid", "circle"), (VERMILION, "dash", "square"), (BLUE, "dot", "triangle-up")),
    *((GREEN, "dashdot", "diamond"), (PURPLE, "solid", "triangle-down"), (GREY, "dash", "x")),
)
HEIGHT, MOST_DOTS = 380, 500


@dataclass
class Figure:
    """One pair of axes. The caption says what the marks mean, and goes with the figure when it is saved."""

    title: str
    caption: str
    traces: list[Json]
    #: The axes' titles, with their units.
    x: str
    y: str
    layout: Json = field(default_factory=dict)
    #: confirmatory, secondary, descriptive or exploratory, where a study has such roles.
    role: str = ""

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.role})" if self.role else self.title

    def to_json(self) -> Json:
        titles = {"xaxis": self.x, "yaxis": self.y}
        axes = {axis: {"title": {"text": title}} | self.layout.get(axis, {}) for axis, title in titles.items()}
        texts = {"title": label(self.heading, 60), "caption": label(self.caption, 110)}
        return {"data": self.traces, "layout": self.layout | axes, **texts}


def label(text: str, width: int = 0) -> str:
    """A user's text, escaped because plotly reads tags in labels. With a `width`, it is wrapped to that."""
    lines = textwrap.wrap(text, width, max_lines=6, placeholder=" …") if width else [text]
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def line(x: Sequence[Any], y: Sequence[float], name: str, colour: str, **look: Any) -> Json:
    """`look` may have `width`, `dash`, and `shape="hv"` for steps. A line with no name stays out of the legend."""
    style = {"mode": "lines" if len(x) > 1 else "markers", "line": {"color": colour, **look}}
    return {"x": x, "y": y, "name": name, "showlegend": bool(name), **style}


def band(x: Sequence[float], low: Sequence[float], high: Sequence[float], colour: str, steps: bool = False) -> Json:
    """The shaded area between two curves, such as the interval around a mean. `steps` suits a line of shape "hv"."""
    if steps:
        x, low, high = ([value for value in values for _ in range(2)] for values in (x, low, high))
        x, low, high = x[1:], low[:-1], high[:-1]
    area = {"fill": "toself", "fillcolor": colour, "opacity": 0.15, "mode": "none", "hoverinfo": "skip"}
    return line([*x, *x[::-1]], [*low, *high[::-1]], "", colour) | area


def marked_line(index: int, x: Sequence[float], y: Sequence[float], name: str, **look: Any) -> Json:
    """A line in one of the `LINE_STYLES`, with a few markers along it."""
    colour, dash, symbol = LINE_STYLES[index]
    marker = {"symbol": symbol, "maxdisplayed": 6}
    return line(x, y, label(name, 44), colour, dash=dash, **look) | {"mode": "lines+markers", "marker": marker}


def in_rows(names: Sequence[str]) -> Json:
    """The layout of a figure that has one named row at each of y = 0, 1, …"""
    ticks = [label(name, 26) for name in names]
    axis = {"tickvals": list(range(len(ticks))), "ticktext": ticks, "range": [len(ticks) - 0.5, -0.5]}
    row = 34 + 18 * max((tick.count("<br>") for tick in ticks), default=0)
    return {"yaxis": axis, "height": 110 + row * len(ticks), "showlegend": False}


def dots(row: float, named: Mapping[str, float], colour: str = GREY) -> Json:
    """Results that share a row, spread so that each can be seen and pointed at."""
    kept = dict(thinned(list(named.items()), MOST_DOTS))
    y = [round(row + 0.4 * ((place + 0.5) / len(kept) - 0.5), 3) for place in range(len(kept))]
    text = [label(f"{name}: {value:.6g}") for name, value in kept.items()]
    return line(list(kept.values()), y, "", colour) | {"mode": "markers", "text": text, "hoverinfo": "text"}


def estimate(row: float, name: str, value: float, low: float | None, high: float | None) -> Json:
    """A diamond in a row, with a bar for its interval. An end that is None or NaN is not drawn."""
    below, above = (0 if end is None or math.isnan(end) else end - value for end in (low, high))
    bar = {"array": [max(above, 0)], "arrayminus": [max(-below, 0)], "symmetric": False}
    return dots(row, {name: value}, BLACK) | {"marker": {"symbol": "diamond", "size": 8}, "error_x": bar}


def thinned(items: Sequence[T], most: int) -> list[T]:
    """At most that many evenly spaced items, with both ends."""
    if len(items) <= most:
        return list(items)
    return [items[index * (len(items) - 1) // (most - 1)] for index in range(most)]


def rule_line(value: float, axis: str = "y", dash: str = "dot") -> Json:
    """A shape that crosses the whole plot at one value of an axis."""
    other = "x" if axis == "y" else "y"
    ends = {f"{axis}0": value, f"{axis}1": value, f"{other}0": 0, f"{other}1": 1, f"{other}ref": "paper"}
    return {"type": "line", "line": {"color": GREY, "dash": dash, "width": 1}, **ends}
