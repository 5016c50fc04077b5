"""One try at a unit, as it is on record."""

from dataclasses import dataclass, field
from enum import StrEnum

from replab.launchers.model.units import Unit

Metrics = dict[str, float]


class Status(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    RUNNING = "running"
    #: Of a unit only: it has no attempt yet.
    MISSING = "missing"


@dataclass(frozen=True, eq=False, kw_only=True)
class AttemptRecord:
    id: str
    unit: Unit
    started: float
    status: Status = Status.RUNNING
    ended: float | None = None
    cause: str = ""
    exit_code: int | None = None
    wall_seconds: float | None = None
    peak_memory_mb: float | None = None
    metrics: Metrics = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    #: The SHA-256 of each file in the attempt's folder, as it was when the attempt ended.
    files: dict[str, str] = field(default_factory=dict)
    #: These name the batch's records of the code that was loaded and of the kind of machine. Format 1 has neither.
    code_id: str = ""
    machine_id: str = ""
    #: The attempt whose checkpoint this one went on from.
    resumed_from: str = ""
    #: Some points of the curve, by their number, with the time at which each was logged.
    time_marks: list[list[float]] = field(default_factory=list)
