"""How far running attempts are, and how long they and their sweep may still take. All of it is only for show."""

import contextlib
import json
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import CURVE_FILE, tail_of
from replab.launchers.execution.logs.curves import last_values
from replab.launchers.execution.logs.gather import pending_points
from replab.launchers.execution.logs.kinds import by_interest
from replab.launchers.model.attempt import Metrics, Status
from replab.launchers.model.config import Json, flatten
from replab.launchers.model.units import Cell, Unit

MOST_VALUES_SHOWN = 3
#: The usual names of a config's key for the number of steps.
LENGTH_KEY = re.compile(r"(.*\.)?((total|max|num|n|train|training)_)*(steps|timesteps|iters|iterations)")
#: An attempt that is still running is never taken as further than this.
NEARLY_DONE = 0.99


@dataclass(frozen=True)
class Glance:
    attempt: Attempt
    seconds: float
    #: None until it has logged one.
    step: float | None = None
    #: The latest value of each name.
    values: Metrics = field(default_factory=dict)
    #: Whether it logs in parts, whose steps each start anew.
    has_parts: bool = False


def glance_at(attempt: Attempt) -> Glance:
    points = [*pending_points(attempt, taken=()), *_latest_points(attempt)]
    has_parts = any("part" in point for point in points)
    return Glance(attempt, time.time() - attempt.started, _last_step(points), last_values(points), has_parts)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 10**9))))


class Forecast:
    """Of the units of one sweep, whose first started at that time."""

    def __init__(self, units: Iterable[Unit], started: float) -> None:
        self.units, self.started = list(units), started
        self.ended: list[Attempt] = []

    def describe(self, glance: Glance) -> str:
        """Such as `step 400, loss=0.25, 0:01:30 left`. The main metric comes first."""
        main = glance.attempt.batch.plan.about.metric
        names = sorted(by_interest(glance.values), key=lambda name: name not in main)
        words = [f"{name}={glance.values[name]:.4g}" for name in names[:MOST_VALUES_SHOWN]]
        if glance.step is not None:
            words.insert(0, f"step {glance.step:,.15g}")
        words = words or [f"nothing logged in {clock(glance.seconds)}"]
        if share := self.share_of(glance):
            words.append(f"{clock(glance.seconds * (1 / share - 1))} left")
        return ", ".join(words)

    def of_all(self, glances: Sequence[Glance]) -> tuple[float, float | None]:
        """The share of the work that is done, and the seconds left, if anything tells."""
        # Units are weighted by their expected duration, or a mixed sweep's time left would mean nothing.
        done = sum(attempt.unit.cell.seconds for attempt in self.ended)
        done += sum(self.share_of(glance) * glance.attempt.unit.cell.seconds for glance in glances)
        if not done:
            return 0, None
        share = min(1, done / sum(unit.cell.seconds for unit in self.units))
        # The last units cannot share their work with idle workers.
        longest = max((g.seconds * (1 / own - 1) for g in glances if (own := self.share_of(g))), default=0)
        return share, max(longest, (time.time() - self.started) * (1 / share - 1))

    def share_of(self, glance: Glance) -> float:
        """How much of an attempt is done: by its step, or else by a success's duration. 0 if nothing tells."""
        cell = glance.attempt.unit.cell
        successes = [attempt for attempt in reversed(self.ended) if attempt.status is Status.SUCCEEDED]
        twin = next((attempt for attempt in successes if attempt.unit.cell.id == cell.id), None)
        model = twin or next(iter(successes), None)
        if glance.step and glance.step > 0 and not glance.has_parts:
            lengths = [cell.steps, _length_of(twin), *_lengths_named_in(cell), _length_of(model)]
            for length in lengths:
                if length >= glance.step:
                    return min(NEARLY_DONE, glance.step / length)
        if model and model.ended and glance.seconds > 0:
            return min(NEARLY_DONE, glance.seconds / max(model.ended - model.started, glance.seconds))
        return 0


def _lengths_named_in(cell: Cell) -> list[float]:
    values = [value for key, value in flatten(cell.settings).items() if LENGTH_KEY.fullmatch(key.replace("-", "_"))]
    return sorted((value for value in values if isinstance(value, int | float)), reverse=True)


def _length_of(attempt: Attempt | None) -> float:
    return (_last_step(_latest_points(attempt)) or 0) if attempt else 0


def _last_step(points: Sequence[Json]) -> float | None:
    steps = (point.get("step") for point in reversed(points))
    return next((step for step in steps if isinstance(step, int | float) and abs(step) < 2**63), None)


def _latest_points(attempt: Attempt) -> list[Json]:
    """Those at the end of its curve's file."""
    points = []
    with contextlib.suppress(OSError):
        for line in tail_of(attempt.folder / CURVE_FILE).split(b"\n"):
            with contextlib.suppress(ValueError):  # The first and the last may be halves of lines.
                points.append(json.loads(line, parse_int=float))
    return [point for point in points if isinstance(point, dict)]
