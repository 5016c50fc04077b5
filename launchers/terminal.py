"""Printing, with users' text kept as text."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from replab.launchers.errors import harmless

#: Wide enough that a log file never wraps a row.
LOG_WIDTH = 200
PATIENCE_SECONDS = 2.0

sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: PTH123, SIM115  It is None if the shell closed it.
console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else LOG_WIDTH)


def say(message: str, style: str | None = None) -> None:
    console.print(harmless(message), style=style, soft_wrap=True)


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    table.show_edge = table.pad_edge = False
    cells = [[harmless(format_value(value)) for value in row] for row in rows]
    texts = list(zip(map(harmless, columns), *cells, strict=True))
    needed = sum(max(map(len, " ".join(column).split())) + 2 for column in texts) - 2
    for column in texts:
        # Where there is room, wrap only the columns that can break at a space.
        whole = needed <= console.width and " " not in "".join(column)
        table.add_column(column[0], overflow="fold", no_wrap=whole)
    for row in cells:
        table.add_row(*row)
    console.print("", table, "")


def format_value(value: object) -> str:
    if value is None:
        return ""
    return f"{value:z.4f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)


@contextlib.contextmanager
def working(text: str) -> Iterator[None]:
    """Tells a waiting user what is going on, once it has taken a while."""
    timer = threading.Timer(PATIENCE_SECONDS, print, [f"{text}…"], {"file": sys.stderr})
    if sys.stderr.isatty():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
