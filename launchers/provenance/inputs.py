"""All that a stored result depends on, as one mapping from each input to its version."""

from enum import StrEnum
from typing import NamedTuple

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.model.config import fingerprint
from replab.launchers.model.source import code_versions
from replab.launchers.model.units import Cell


class Kind(StrEnum):
    #: See `code_versions` for the names.
    CODE = "code"
    #: The config as the unit got it, which has more to it than the unit's identity.
    CONFIG = "config"
    LIBRARY = "library"
    #: Files, absences, listings, links and variables. See `provenance.data` for the names.
    DATA = "data"
    UPSTREAM = "upstream"


class Input(NamedTuple):
    kind: Kind
    name: str


Inputs = dict[Input, str]


def inputs_of(attempt: Attempt) -> Inputs:
    unit = attempt.unit
    by_kind = {
        Kind.CODE: code_versions(attempt.code),
        Kind.CONFIG: {unit.cell.id: config_version(unit.cell)},
        Kind.LIBRARY: attempt.libraries,
        Kind.DATA: attempt.data,
        Kind.UPSTREAM: {f"{name} ({other['unit_id']})": other["attempt_id"] for name, other in unit.upstream.items()},
    }
    return {Input(kind, name): version for kind, versions in by_kind.items() for name, version in versions.items()}


def config_version(cell: Cell) -> str:
    return fingerprint(repr((cell.delivered, cell.added)))[:16]


def origin_of(attempt: Attempt) -> tuple[str, ...]:
    """Attempts with the same value have the same inputs. It is much quicker to get than they are."""
    upstream = (other["attempt_id"] for other in attempt.unit.upstream.values())
    return attempt.batch.id, attempt.unit.cell.id, attempt.code_id, attempt.data_id, attempt.libraries_id, *upstream
