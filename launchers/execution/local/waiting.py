"""The units that have yet to start, in their order, and grouped by the fork server that starts them."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from replab.launchers.model.units import Unit

#: What tells fork servers apart: the variables that each starts with. The one that starts new interpreters has none.
ServerKey = frozenset[tuple[str, str]]


class Queued(NamedTuple):
    unit: Unit
    #: The environment variables that it does not have in common with all other units.
    variables: dict[str, str]
    #: That of the server which it is forked from. It is empty if it needs a new interpreter.
    server_key: ServerKey = frozenset()


class Waiting:
    def __init__(self, jobs: Iterable[Queued]) -> None:
        self.groups: dict[ServerKey, deque[Queued]] = {}
        for job in sorted(jobs, key=lambda job: job.unit.seed):
            self.groups.setdefault(job.server_key, deque()).append(job)

    def __bool__(self) -> bool:
        return bool(self.groups)

    def clear(self) -> None:
        self.groups.clear()

    def put_first(self, job: Queued) -> None:
        group = self.groups.pop(job.server_key, deque())
        group.appendleft(job)
        self.groups = {job.server_key: group} | self.groups

    @property
    def first(self) -> Queued:
        return next(iter(self.groups.values()))[0]

    def take(self) -> Queued:
        server_key = self.first.server_key
        job = self.groups[server_key].popleft()
        if not self.groups[server_key]:
            del self.groups[server_key]
        return job

    def upcoming(self, places: int) -> dict[ServerKey, deque[Queued]]:
        """The groups that would fill so many places, and the next one.

        A server for each of them keeps the cores busy, and at most two of them have no unit to run yet.
        """
        groups = {}
        for server_key, jobs in self.groups.items():
            groups[server_key] = jobs
            if places <= 0 and len(groups) > 1:
                break
            places -= len(jobs)
        return groups
