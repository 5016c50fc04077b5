"""A protocol and the entries of its lock, as they are stored. docs/protocol-reference.md explains each key."""

from typing import Any, Literal, NotRequired, TypedDict

from replab.launchers.model.config import Config
from replab.launchers.model.source import Code

#: The cohort of a protocol that names none, and the cohort of the trials' units.
COHORT, TUNING = "protocol", "tuning"
Number = int | float
TaskValue = str | int | float | bool


class Rule(TypedDict, total=False):
    """A claim, one of its further rules, or an endpoint. Which keys it needs depends on its `test`."""

    name: str
    test: str
    also: list["Rule"]
    metric: str
    file: str
    cohort: str
    task: TaskValue
    better: Literal["higher", "lower"]
    # A test of two arms.
    treated: str
    control: str
    alpha: Number
    margin: Number
    folds: int
    shown: Literal["difference", "t"]
    # An endpoint, and a rule on endpoints.
    arm: str
    over: Literal["mean", "best"]
    select_by: str
    measure: str | list[str]
    miss: str
    order: list[str]
    value: Number
    tolerance: Number
    # For the reader.
    statement: str
    group: str
    claim_source: str
    paper_version: str
    reason: str
    reported: Number
    assumptions: list[str]
    superseded: bool


class Tuning(TypedDict):
    seeds: Any
    trials: int
    metric: str
    better: Literal["higher", "lower"]
    #: For each tuned arm, its keys with their sweeps in Hydra's grammar.
    spaces: dict[str, Config]


class Hardware(TypedDict):
    name: str
    observed: dict[str, Any]


class Protocol(TypedDict, total=False):
    question: str
    seeds: Any
    arms: dict[str, Config]
    claims: list[Rule]
    endpoints: dict[str, Rule]
    free: list[str]
    budgets: list[str]
    hardware: Hardware
    assumptions: dict[str, list[str]]
    tasks: dict[str, list[TaskValue]]
    tuning: Tuning
    looks: list[int]
    correction: Literal["holm"]


class Dimension(TypedDict, total=False):
    """One tuned key: an interval, or else its choices."""

    low: float
    high: float
    log: bool
    whole: bool
    choices: list[Any]


class Trial(TypedDict):
    #: What was drawn for the tuned keys, and the settings that these gave.
    values: Config
    settings: Config


class LockedArm(TypedDict):
    """An arm on one task. If it is tuned, `settings` are those that tuning leaves alone."""

    settings: Config
    cohorts: dict[str, list[int]]
    space: NotRequired[dict[str, Dimension]]
    trials: NotRequired[list[Trial]]
    tuning_seeds: NotRequired[list[int]]


class Entry(TypedDict, total=False):
    """The registration, or one amendment."""

    protocol: Protocol
    #: By `arm_on_task`.
    cells: dict[str, LockedArm]
    code: Code
    #: The SHA-256 of each data file that was known.
    data: dict[str, str]
    time: str
    previous: str | None
    sha256: str
    # Of an amendment. Whether results existed is None where no evidence was at hand.
    reason: str
    changes: list[str]
    results_existed: bool | None


def arm_on_task(arm: str, task: TaskValue | None) -> str:
    return arm if task is None else f"{arm} on {task}"


def tasks_of(protocol: Protocol) -> list[TaskValue | None]:
    """A protocol without tasks has one, which is None."""
    return [task for tasks in protocol.get("tasks", {}).values() for task in tasks] or [None]


def arms_on_tasks(protocol: Protocol) -> dict[str, tuple[str, TaskValue | None]]:
    return {arm_on_task(arm, task): (arm, task) for task in tasks_of(protocol) for arm in protocol["arms"]}
