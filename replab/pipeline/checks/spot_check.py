"""Repeats a few stored units under the present inputs. Equal metrics carry their cells' other results over."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import replace

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.batches import plan_for
from replab.launchers.execution.hardware import require_devices
from replab.launchers.execution.repeat import outcome, repeat
from replab.launchers.model.errors import InputError, ReplabError
from replab.launchers.model.sweep import Sweep
from replab.launchers.provenance import machine
from replab.launchers.provenance.versions import Versions, inputs_of, other_data, other_metrics
from replab.launchers.terminal import say
from replab.launchers.terminal.lists import abridged
from replab.pipeline.checks.present import Present


class NoCheckError(InputError):
    """None of the results can be repeated, or a repetition would prove nothing."""


def draw(results: Sequence[Attempt], present: Present, versions: Versions, longest_seconds: float) -> Attempt:
    """One of a cell's results, at random. One that failed a check comes first, so that trying again cannot help."""
    if not (comparable := [a for a in results if a.steady_metrics(present.study.about.varying)]):
        raise NoCheckError(f"{results[0].unit.name} has no metric that a repetition could compare")
    if not (quick := [a for a in comparable if seconds_from_scratch(present.evidence, a) < longest_seconds]):
        raise NoCheckError(f"{results[0].unit.name} takes too long to repeat as a check")
    try:
        require_devices([cell := present.cells[results[0].unit.cell.id]])
        present.study.prepare(cell)
    except ReplabError as error:
        raise NoCheckError(f"{results[0].unit.name} cannot be repeated here ({error})") from error
    here = machine.before_loading()
    contradicted = [attempt for attempt in quick if attempt in versions.contradicted]
    return secrets.choice(contradicted or [a for a in quick if not machine.differences(a.machine, here)] or quick)


def objection(stored: Sequence[Attempt], present: Present, sweep: Sweep) -> str:
    """Repeats those attempts. In words, the first thing that speaks against carrying results over, if there is any."""
    units = [present.units.get(a.unit.id) or replace(a.unit, cell=present.cells[a.unit.cell.id]) for a in stored]
    repeats = repeat(present.evidence.folder, plan_for(present.study, sweep, units), stored)
    for before, again in zip(stored, repeats, strict=True):
        if other_metrics(before, again):
            advice = "" if again.cause else "; name metrics that differ in every run, such as timings, in varying=[...]"
            return f"Repeated, {again.unit.name} is {outcome(before, again)}{advice}"
        if names := other_data(inputs_of(before), inputs_of(again)):
            return f"Repeated, {again.unit.name} read other data in place of {abridged(names)}"
    gained = [name for a, b in zip(stored, repeats, strict=True) for name in b.metrics if name not in a.metrics]
    say(f"the metrics are equal, and the check is on record. {sweep.key('code')}=rerun runs all these units again")
    if gained:
        say(f"until then, the stored results lack {abridged(gained)}")
    return ""


def seconds_from_scratch(evidence: Evidence, attempt: Attempt) -> float:
    """A repetition gets no checkpoint, so the attempts that led up to this one count too. A killed one has no time."""
    if not attempt.resumed_from:
        return attempt.wall_seconds or 0
    earlier = next((a for a in evidence.attempts_of(attempt.unit) if a.id == attempt.resumed_from), None)
    if not earlier or earlier.wall_seconds is None:
        return math.inf
    return (attempt.wall_seconds or 0) + seconds_from_scratch(evidence, earlier)
