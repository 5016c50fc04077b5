"""What a unit's own process reports as it ends."""

from collections.abc import Mapping
from typing import TypedDict

from replab.launchers.model.config import Config
from replab.launchers.model.source import VersionMap
from replab.launchers.provenance import machine


class Notes(TypedDict):
    """What only the unit's own process knows. With the events, `OriginWriter` makes the attempt's record of it."""

    #: The unit's `config` and `resources`, its working directory, and when it began.
    given: Mapping[str, Config]
    cwd: str
    started: float
    #: The SHA-256 of each own file that was loaded, and of each value that was given as data.
    code: VersionMap
    values: VersionMap
    #: The top-level modules that were imported.
    modules: list[str]
    machine: machine.MachineKind
