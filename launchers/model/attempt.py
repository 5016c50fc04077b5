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
    #: The metrics that are only the last value of a logged curve.
    last_values: list[str] = field(default_factory=list)
    #: The logged metrics that measure speed or memory, which a repetition does not compare.
    timings: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    #: The SHA-256 of each file in the attempt's folder, as it was when the attempt ended.
    files: dict[str, str] = field(default_factory=dict)
    #: These name the batch's records of what the attempt depended on. Each is empty where that was not recorded.
    code_id: str = ""
    data_id: str = ""
    libraries_id: str = ""
    machine_id: str = ""
    #: These name its records of what it wrote outside its folder, and of what it used that is no input.
    wrote_id: str = ""
    left_out_id: str = ""
    #: For each file outside its folder that it may share with other units, when it used it. See `provenance.meetings`.
    shared_files: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    #: What saw its files: `kernel` or `python`. It is empty where that was not recorded.
    watcher: str = ""
    #: What `run.input` named, as far as it would not have been data anyway.
    declared: list[str] = field(default_factory=list)
    #: Modules that read files from C, where the study loaded some and named no input.
    unseen_readers: list[str] = field(default_factory=list)
    #: The `PYTHONHASHSEED` that it ran under, where that is on record.
    hash_seed: int | None = None
    #: The attempt whose checkpoint this one went on from.
    resumed_from: str = ""
    #: Some points of the curve, by their number, with the time at which each was logged.
    time_marks: list[list[float]] = field(default_factory=list)

    @property
    def records_code(self) -> bool:
        return bool(self.code_id)

    @property
    def records_data(self) -> bool:
        """Whether its data and its libraries are on record."""
        return bool(self.data_id)
