"""Which checkpoints of earlier attempts a launch may go on from."""

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import sha256_of
from replab.launchers.evidence.plan import version_of
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.source import code_versions
from replab.launchers.model.units import Unit
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance.inputs import Input, Kind, inputs_of
from replab.launchers.provenance.stored_code import stored_in
from replab.launchers.provenance.tree import digests
from replab.launchers.terminal import warn
from replab.launchers.terminal.lists import abridged
from replab.pipeline.checks.present import Present


def usable_checkpoints(study: BaseStudy, evidence: Evidence, units: list[Unit]) -> dict[str, str]:
    """For each unit that has one, the folder of the latest checkpoint that was saved with the present inputs."""
    found, present = {}, Present(study, evidence, units)
    for unit in units:
        for attempt in evidence.attempts_of(unit):
            sealed = attempt.batch.manifest and attempt.batch.manifest["files"].get(
                f"attempts/{attempt.id}/{checkpoints.FILE}"
            )
            if sealed and attempt.version == version_of(unit, evidence.versions):
                if cause := _objection(attempt, sealed, present):
                    warn(f"{unit.name} does not go on from the checkpoint of attempt {attempt.id}: {cause}")
                else:
                    found[unit.id] = str(attempt.folder.relative_to(evidence.folder.raw))
    return found


def _objection(attempt: Attempt, sealed: str, present: Present) -> str:
    path = attempt.folder / checkpoints.FILE
    if not path.exists() or sha256_of(path) != sealed:
        return "it was changed or removed"
    stored, saved = stored_in(attempt.batch.folder.parent), checkpoints.header(attempt.folder)
    if not set(saved.code.values()) <= set(stored):
        return "its code is not on record"
    inputs = {key: version for key, version in inputs_of(attempt).items() if key.kind in (Kind.CONFIG, Kind.UPSTREAM)}
    inputs |= {Input(Kind.DATA, name): version for name, version in saved.data.items()}
    code = {name: digests(stored[sha256].read_bytes(), name) for name, sha256 in saved.code.items()}
    inputs |= {Input(Kind.CODE, name): version for name, version in code_versions(code).items()}
    changed = abridged(present.describe(*change, attempt) for change in present.changes(attempt, inputs).items())
    return f"{changed} changed since" if changed else ""
