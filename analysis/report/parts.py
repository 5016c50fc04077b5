"""What a report is made of. Figures are plotly's JSON, written directly: its Python classes are slow to import."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from markupsafe import Markup

from replab.analysis.tables import Table

Json = dict[str, Any]
T = TypeVar("T")

#: Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7"
BLACK, GREY = "#000000", "#777777"
HEIGHT, MOST_DOTS = 380, 500
DIVERGING = [[0, "#B35806"], [0.5, "#F7F7F7"], [1, "#542788"]]


@dataclass
class Figure:
    title: str
    caption: str
    traces: list[Json]
    #: The axes' titles, with their units.
    x: str
    y: str
    layout: Json = field(default_factory=dict)
    #: confirmatory, secondary, descriptive or exploratory, where a study has such roles.
    role: str = ""

    def to_json(self) -> Json:
        titles = {"xaxis": self.x, "yaxis": self.y}
        axes = {axis: {"title": {"text": title}} | self.layout.get(axis, {}) for axis, title in titles.items()}
        title = label(f"{self.title} ({self.role})" if self.role else self.title, 60)
        return {"data": self.traces, "layout": self.layout | axes, "title": title}


@dataclass
class Section:
    title: str
    text: str = ""
    figures: Sequence[Figure] = ()
    table: Table | None = None
    #: A study's own interactive part.
    markup: Markup | None = None
    #: Figures that stand for that part in `replab report --figures`.
    stills: Sequence[Figure] = ()

    @property
    def empty(self) -> bool:
        return not (any(figure.traces for figure in self.figures) or (self.table and self.table.rows) or self.markup)


def label(text: str, width: int = 0) -> str:
    """Plotly reads tags in its labels, and users' text has to stay text."""
    lines = textwrap.wrap(text, width, max_lines=4, placeholder=" …") if width else [text]
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def line(x: Sequence[Any], y: Sequence[float], name: str, colour: str, **look: Any) -> Json:
    """`look` is such as `width` or `dash`. With no name, it stays out of the legend."""
    style = {"mode": "lines" if len(x) > 1 else "markers", "line": {"color": colour, **look}}
    return {"x": x, "y": y, "name": name, "showlegend": bool(name), **style}


def in_rows(names: Sequence[str]) -> Json:
    """The layout of a figure that has one named row at each of y = 0, 1, …"""
    ticks = [label(name, 24) for name in names]
    axis = {"tickvals": list(range(len(ticks))), "ticktext": ticks, "range": [len(ticks) - 0.5, -0.5]}
    row = 28 + 14 * max((tick.count("<br>") for tick in ticks), default=0)
    return {"yaxis": axis, "height": max(HEIGHT, 100 + row * len(ticks)), "showlegend": False}


def dots(row: int, named: Mapping[str, float], colour: str = GREY) -> Json:
    """Results that share a row, spread so that each can be seen and pointed at."""
    kept = dict(thinned(list(named.items()), MOST_DOTS))
    y = [round(row + 0.6 * ((place + 0.5) / len(kept) - 0.5), 3) for place in range(len(kept))]
    text = [label(f"{name}: {value:.6g}") for name, value in kept.items()]
    return line(list(kept.values()), y, "", colour) | {"mode": "markers", "text": text, "hoverinfo": "text"}


def thinned(items: Sequence[T], most: int) -> list[T]:
    """Evenly spaced items, with both ends."""
    if len(items) <= most:
        return list(items)
    return [items[index * (len(items) - 1) // (most - 1)] for index in range(most)]


def rule_line(value: float, axis: str = "y", dash: str = "dot") -> Json:
    """A shape that crosses the whole plot at one value of an axis."""
    other = "x" if axis == "y" else "y"
    ends = {f"{axis}0": value, f"{axis}1": value, f"{other}0": 0, f"{other}1": 1, f"{other}ref": "paper"}
    return {"type": "line", "line": {"color": GREY, "dash": dash, "width": 1}, **ends}
