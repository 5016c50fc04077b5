"""What a report is made of. Figures are plotly's JSON, written directly: its Python classes are slow to import."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from markupsafe import Markup

from replab.analysis.tables import Table

Json = dict[str, Any]
T = TypeVar("T")

#: Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7"
BLACK, GREY = "#000000", "#777777"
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
        return {"data": self.traces, "layout": self.layout | axes}


@dataclass
class Section:
    title: str
    text: str = ""
    figures: Sequence[Figure] = ()
    table: Table | None = None
    #: A study's own interactive part.
    markup: Markup | None = None

    @property
    def empty(self) -> bool:
        return not (any(figure.traces for figure in self.figures) or (self.table and self.table.rows) or self.markup)


def label(text: str) -> str:
    """Plotly reads tags in its labels, and users' text has to stay text."""
    return html.escape(text, quote=False)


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
