"""Printing, with users' text kept as text."""

import contextlib
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from replab.launchers.model.errors import harmless

if TYPE_CHECKING:
    from rich.console import Console

#: Wide enough that a log file never wraps a row.
LOG_WIDTH = 200
PATIENCE_SECONDS = 2.0


def on_terminal() -> bool:
    return _is_terminal(sys.stdout)


def _is_terminal(stream: Any) -> bool:
    """A script's own tee may have no more than `write` and `flush`."""
    return hasattr(stream, "isatty") and stream.isatty()


@cache
def console() -> "Console":
    from rich.console import Console  # Units load this module too, and must start without any library.

    width = None if on_terminal() else LOG_WIDTH
    return Console(markup=False, highlight=False, emoji=False, force_jupyter=False, width=width)


def say(message: str, style: str | None = None) -> None:
    if style and on_terminal():
        console().print(harmless(message), style=style, soft_wrap=True)
    else:
        print(harmless(message), flush=True)


def warn(message: str) -> None:
    print(f"warning: {harmless(message)}", file=sys.stderr, flush=True)


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), show_edge=False, pad_edge=False, header_style="")
    cells = [[harmless(format_value(value)) for value in row] for row in rows]
    texts = list(zip(map(harmless, columns), *cells, strict=True))
    needed = sum(max(map(len, " ".join(column).split()), default=0) + 2 for column in texts) - 2
    for column in texts:
        # Where there is room, wrap only the columns that can break at a space.
        whole = needed <= console().width and " " not in "".join(column)
        table.add_column(column[0], overflow="fold", no_wrap=whole)
    for row in cells:
        table.add_row(*row)
    with console().capture() as captured:
        console().print(table)
    say(f"\n{title}", style="bold")
    say("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def format_value(value: object) -> str:
    if value is None:
        return ""
    return f"{value:z.4f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)


@contextlib.contextmanager
def working(text: str) -> Iterator[None]:
    """Tells a waiting user what is going on, once it has taken a while."""
    timer = threading.Timer(PATIENCE_SECONDS, print, [f"{text}…"], {"file": sys.stderr})
    if _is_terminal(sys.stderr):
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
