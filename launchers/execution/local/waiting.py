"""The units that have yet to start, in their order, and grouped by the fork server that starts them."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from replab.launchers.model.units import Unit

#: What tells fork servers apart: the variables that each starts with. The one that starts new interpreters has none.
Setting = frozenset[tuple[str, str]]


class Job(NamedTuple):
    unit: Unit
    #: The environment variables that it does not have in common with all other units.
    variables: dict[str, str]
    #: That of the server which it is forked from. It is empty if it needs a new interpreter.
    setting: Setting = frozenset()


class Waiting:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self.groups: dict[Setting, deque[Job]] = {}
        for job in sorted(jobs, key=lambda job: job.unit.seed):
            self.groups.setdefault(job.setting, deque()).append(job)

    def __bool__(self) -> bool:
        return bool(self.groups)

    def clear(self) -> None:
        self.groups.clear()

    def put_first(self, job: Job) -> None:
        group = self.groups.pop(job.setting, deque())
        group.appendleft(job)
        self.groups = {job.setting: group} | self.groups

    @property
    def first(self) -> Job:
        return next(iter(self.groups.values()))[0]

    def take(self) -> Job:
        setting = self.first.setting
        job = self.groups[setting].popleft()
        if not self.groups[setting]:
            del self.groups[setting]
        return job

    def upcoming(self, places: int) -> dict[Setting, deque[Job]]:
        """The groups that would fill so many places, and the next one.

        A server for each of them keeps the cores busy, and at most two of them have no unit to run yet.
        """
        groups = {}
        for setting, jobs in self.groups.items():
            groups[setting] = jobs
            if places <= 0 and len(groups) > 1:
                break
            places -= len(jobs)
        return groups
