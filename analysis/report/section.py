"""What a report is made of: sections, and the figures in them."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from replab.analysis.figures.description import Figure
from replab.analysis.tables.files import Table


@dataclass
class Section:
    title: str
    #: A blank line starts a new paragraph. All but the first are in small print.
    text: str = ""
    figures: Sequence[Figure] = ()
    table: Table | None = None
    #: A study's own HTML, such as an interactive part.
    markup: Markup | None = None
    #: Figures that stand for that HTML in `replab report --figures`.
    stills: Sequence[Figure] = ()
    #: So many of the table's first columns name a row. On a phone they stay in view, as one.
    name_columns: int = 1

    @property
    def empty(self) -> bool:
        return not (any(figure.traces for figure in self.figures) or (self.table and self.table.rows) or self.markup)
