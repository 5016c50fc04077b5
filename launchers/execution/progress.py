"""A live bar on a terminal, one changing line in a notebook, and plain lines anywhere else."""

import sys
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Self

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.execution.logs.glance import Forecast, clock, glance_at
from replab.launchers.model.attempt import Status
from replab.launchers.model.errors import harmless
from replab.launchers.model.units import Unit, short_names
from replab.launchers.terminal import console, on_terminal, say

if TYPE_CHECKING:
    from rich.live import Live

LIVE_SECONDS = 0.5
LOG_SECONDS = 30.0
MOST_UNITS_SHOWN = 8
NOTEBOOK_WIDTH = 140
#: Is told of each attempt that ends. An error that it raises stops the launch.
OnEnded = Callable[[Attempt], None]


class Progress:
    """A thread of its own reads the running units' logs, so that a large one never holds up the caller."""

    def __init__(self, units: Sequence[Unit], on_ended: OnEnded | None = None) -> None:
        self.on_ended = on_ended
        self.names = short_names({unit.cell for unit in units})
        self.forecast = Forecast(units, time.time())
        self.running: list[Attempt] = []
        self.live = _live_display() if on_terminal() else None
        self.in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        self.over = threading.Event()
        #: Held while a state is shown, so that none comes after the last.
        self.showing = threading.Lock()

    def __enter__(self) -> Self:
        if self.live:
            self.live.start()
            self._show(0, f"{self._count()}, starting", [])
        threading.Thread(target=self._follow, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self.showing:
            self.over.set()
        if self.live:
            self._show(len(self.forecast.ended) / max(1, len(self.forecast.units)), self._count(), [])
            self.live.stop()
        elif self.in_notebook:
            print(f"\r{self._count():{NOTEBOOK_WIDTH}}", flush=True)

    def expect(self, unit: Unit) -> None:
        """One more attempt at this unit is to come."""
        self.forecast.units.append(unit)

    def show_ended(self, attempt: Attempt) -> None:
        self.running = [other for other in self.running if other.id != attempt.id]
        self.forecast.ended.append(attempt)
        line = f"[{len(self.forecast.ended)}/{len(self.forecast.units)}] {attempt.status} {self._name(attempt)}"
        if attempt.status is not Status.SUCCEEDED:
            say(f"{line}: {attempt.cause} (output in {attempt.folder})", style="red")
        elif not (self.live or self.in_notebook):
            say(f"{line} in {attempt.wall_seconds:.2f} s")
        if self.on_ended:
            self.on_ended(attempt)

    def show_running(self, attempts: Collection[Attempt]) -> None:
        self.running = list(attempts)

    def _name(self, attempt: Attempt) -> str:
        return f"{self.names[attempt.unit.cell.id]} seed={attempt.unit.seed}"

    def _count(self) -> str:
        return f"{len(self.forecast.ended)}/{len(self.forecast.units)} units"

    def _follow(self) -> None:
        shortest = LIVE_SECONDS if self.live or self.in_notebook else LOG_SECONDS
        pause = shortest
        while not self.over.wait(pause):
            began = time.thread_time()
            self._show_state()
            pause = max(shortest, 20 * (time.thread_time() - began))

    def _show_state(self) -> None:
        glances = list(map(glance_at, self.running))
        if not glances and not self.forecast.ended:
            return
        share, left = self.forecast.of_all(glances)
        summary = f"{self._count()}, {len(glances)} running"
        if left is not None:
            summary += f", {clock(left)} left"
        lines = [
            ": ".join([self._name(glance.attempt), self.forecast.describe(glance)])
            for glance in glances[:MOST_UNITS_SHOWN]
        ]
        with self.showing:
            if not self.over.is_set():
                self._show(share, summary, list(map(harmless, lines)))

    def _show(self, share: float, summary: str, lines: list[str]) -> None:
        if self.live:
            from rich.console import Group
            from rich.progress_bar import ProgressBar
            from rich.table import Table
            from rich.text import Text

            head = Table.grid(padding=(0, 1))
            elapsed = clock(time.time() - self.forecast.started)
            head.add_row(ProgressBar(1, share, width=20), Text(f"{share:.0%} {elapsed} {summary}"))
            rows = [Text(f"  {line}", no_wrap=True, overflow="ellipsis") for line in lines]
            self.live.update(Group(head, *rows), refresh=True)
        elif self.in_notebook:
            line = " | ".join([summary, *lines])
            print(f"\r{line:{NOTEBOOK_WIDTH}.{NOTEBOOK_WIDTH}}", end="\r", flush=True)
        else:
            say("\n  ".join([f"{share:.0%} done: {summary}", *lines]))


def _live_display() -> "Live":
    from rich.live import Live  # A launch whose output goes to a file is spared this import.

    return Live(console=console(), auto_refresh=False)
