"""Which trial each tuned arm chose. Like a verdict, the choice is derived from the evidence and never stored."""

import math
from dataclasses import dataclass
from functools import cached_property

from replab.analysis.statistics.means import exact_mean
from replab.analysis.statistics.sequential import best_trial
from replab.analysis.tables.measures import measured
from replab.analysis.tables.metrics import locked_directions
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Config
from replab.launchers.model.protocol import LockedArm, TaskValue, Tuning

#: A chosen value in this share of its interval, at either end, suggests that a better one lies outside.
EDGE = 1 / 20


@dataclass(eq=False)
class Search:
    """The tuning of one arm on one task."""

    name: str
    arm: str
    task: TaskValue | None
    tuning: Tuning
    locked: LockedArm
    #: For each trial, its attempts that succeeded or failed, on any seed.
    attempts: list[list[Attempt]]

    @cached_property
    def finished_at(self) -> float:
        """When the last tuning seed of the last trial first ended. It is infinite until they all have."""
        return max(
            min((attempt.started for attempt in attempts if attempt.unit.seed == seed), default=math.inf)
            for attempts in self.attempts
            for seed in self.locked["tuning_seeds"]
        )

    @cached_property
    def tested_at(self) -> float:
        """When one of the protocol's seeds first ran after that. A later retry of a trial cannot change the choice."""
        planned = {seed for seeds in self.locked["cohorts"].values() for seed in seeds}
        starts = (attempt.started for attempts in self.attempts for attempt in attempts if attempt.unit.seed in planned)
        return min((start for start in starts if start > self.finished_at), default=math.inf)

    @cached_property
    def results(self) -> list[list[float | None]]:
        """For each trial and tuning seed, the metric of its first success, or None."""
        seeds, first = self.locked["tuning_seeds"], list[Attempt | None]()
        for attempts in self.attempts:
            in_time = [a for a in attempts if a.status is Status.SUCCEEDED and a.started < self.tested_at]
            by_seed = {attempt.unit.seed: attempt for attempt in sorted(in_time, key=lambda attempt: -attempt.started)}
            first += map(by_seed.get, seeds)
        directions = locked_directions({}, list(filter(None, first)))
        values = measured(first, self.tuning["metric"], directions).comparable.reshape(-1, len(seeds))
        return [[value if math.isfinite(value) else None for value in trial] for trial in values.tolist()]

    @cached_property
    def chosen(self) -> int | None:
        return best_trial(self.results, self.tuning["better"]) if math.isfinite(self.finished_at) else None

    @property
    def final(self) -> bool:
        return math.isfinite(self.tested_at)

    @property
    def values(self) -> Config:
        """The chosen trial's, if there is one."""
        return {} if self.chosen is None else self.locked["trials"][self.chosen]["values"]

    def summary(self, trial: int) -> tuple[int, float | None]:
        """The number of a trial's results, and their mean."""
        values = [value for value in self.results[trial] if value is not None]
        return len(values), exact_mean(values) if values else None

    @property
    def gap(self) -> str:
        """Why there is no choice."""
        if math.isfinite(self.finished_at):
            return f"no trial of {self.name} has a result for {self.tuning['metric']}"
        return f"the tuning of {self.name} is not finished"

    @property
    def notes(self) -> list[str]:
        """What a reader of the verdict should know about the choice."""
        notes = []
        for key, value in self.values.items():
            if "choices" not in (dimension := self.locked["space"][key]):
                low, high = dimension["low"], dimension["high"]
                share = math.log(value / low, high / low) if dimension["log"] else (value - low) / (high - low)
                if min(share, 1 - share) <= EDGE:
                    notes.append(
                        f"Tuning chose {key}={value} for {self.name}, near the edge of its interval from {low:g} to "
                        f"{high:g}. A better value may lie outside."
                    )
        if self.values and (failed := sum(None in values for values in self.results)):
            notes.append(f"{failed} of the {len(self.results)} trials of {self.name} had a failed seed, and came last.")
        return notes
