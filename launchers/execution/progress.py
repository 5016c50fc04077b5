"""A live bar on a terminal, one changing line in a notebook, and plain lines anywhere else."""

import json
import sys
import time
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from typing import Self

from rich import progress as bars

from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.files import CURVE_FILE, tail_of
from replab.launchers.model.errors import harmless
from replab.launchers.model.units import Unit, short_names
from replab.launchers.terminal import console, on_terminal, say

BAR_SECONDS = 0.5
LINE_SECONDS = 30.0
LINE_WIDTH = 60
#: Is told of each attempt that ends. An error that it raises stops the launch.
OnEnded = Callable[[Attempt], None]


class Progress:
    def __init__(self, units: Sequence[Unit], on_ended: OnEnded | None = None) -> None:
        self.on_ended = on_ended
        self.total = len(units)
        self.names = short_names({unit.cell for unit in units})
        self.ended = 0
        # Units are weighted by their expected duration, or a mixed sweep's time left would mean nothing.
        self.total_work = sum(unit.cell.seconds for unit in units)
        self.ended_work = 0.0
        self.started = self.last_shown = time.monotonic()
        self.on_terminal, self.in_notebook = on_terminal(), type(sys.stdout).__module__.startswith("ipykernel")
        self.bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.description}", markup=False),
            console=console(),
        )
        self.task = self.bar.add_task("starting (a first run compiles)", total=self.total_work)

    def __enter__(self) -> Self:
        if self.on_terminal:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.on_terminal:
            self.bar.update(self.task, completed=self.ended_work, description=f"{self.ended}/{self.total} units")
            self.bar.stop()
        elif self.in_notebook:
            print(f"\r{f'{self.ended}/{self.total} units':{LINE_WIDTH}}", flush=True)

    def show_ended(self, attempt: Attempt) -> None:
        self.ended += 1
        self.ended_work += attempt.unit.cell.seconds
        line = (
            f"[{self.ended}/{self.total}] {attempt.status} {self.names[attempt.unit.cell.id]} seed={attempt.unit.seed}"
        )
        if attempt.status is not Status.SUCCEEDED:
            say(f"{line}: {attempt.cause} (output in {attempt.folder})", style="red")
        elif not (self.on_terminal or self.in_notebook):
            print(harmless(f"{line} in {attempt.wall_seconds:.2f} s"), flush=True)
        if self.on_ended:
            self.on_ended(attempt)

    def show_running(self, attempts: Collection[Attempt]) -> None:
        now = time.monotonic()
        if now - self.last_shown < (BAR_SECONDS if self.on_terminal or self.in_notebook else LINE_SECONDS):
            return
        self.last_shown = now
        work = self.ended_work + sum(_fraction_done(attempt) * attempt.unit.cell.seconds for attempt in attempts)
        if not work and not attempts:
            return
        text = f"{self.ended}/{self.total} units, {len(attempts)} running"
        if work:
            text += f", {timedelta(seconds=round((now - self.started) * (self.total_work / work - 1)))} left"
        if self.on_terminal:
            self.bar.update(self.task, completed=work, description=text)
        elif self.in_notebook:
            print(f"\r{text:{LINE_WIDTH}}", end="\r", flush=True)
        else:
            say(f"{work / self.total_work:.0%} done: {text}")


def _fraction_done(attempt: Attempt) -> float:
    try:
        step = json.loads(tail_of(attempt.folder / CURVE_FILE).split(b"\n")[-2])["step"]
        return min(1.0, max(0.0, step / attempt.unit.cell.steps))
    except (OSError, LookupError, ValueError, TypeError, ZeroDivisionError):
        return 0.0  # The unit has logged no step that tells.
