"""`replab discard`: takes units out of the tables with a mark. It deletes nothing."""

import argparse
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from replab.analysis.compare.conditions import where
from replab.analysis.report import publish
from replab.analysis.tables.frames import open_evidence, unit_frame
from replab.commands.arguments import add_command
from replab.launchers.evidence.plan import Plan, Rulings
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.repeat import put_on_record
from replab.launchers.model.errors import require
from replab.launchers.model.units import Unit
from replab.launchers.planning.study import installed_for
from replab.launchers.terminal import say
from replab.launchers.terminal.lists import abridged
from replab.launchers.tracking import location
from replab.pipeline import mirroring


def add_commands(commands: argparse._SubParsersAction) -> None:
    command = add_command(commands, "discard", "take units out of the tables and MLflow's views, and delete nothing")
    command.add_argument("ids", nargs="*", metavar="ID", help="the id of an attempt, a unit or a sweep, or its start")
    command.add_argument("--where", metavar="EXPR", help='a condition on the units, such as "rate > 1 and seed < 3"')
    command.add_argument("--why", metavar="TEXT", default="", help="the reason, which stays on record")
    command.add_argument("--undo", action="store_true", help="bring discarded units back")
    command.add_argument("--study", help="needed where the output folder holds several")
    command.set_defaults(
        run=lambda args: discard(args.output_dir, args.study, args.ids, args.where, args.why, args.undo)
    )


def discard(output_dir: Path, study: str | None, ids: list[str], condition: str | None, why: str, undo: bool) -> int:
    require(bool(ids) != bool(condition), "name the units either by their ids or with --where EXPR")
    require(undo or why.strip(), 'add --why "TEXT" to give your reason, which stays on record')
    evidence = open_evidence(output_dir.expanduser(), study)
    evidence.require_intact()
    named = _meeting(evidence.unmarked(), condition) if condition else _with_ids(evidence.unmarked(), ids)
    counting = {unit.id for unit in evidence.units()}
    units = [unit for unit in named if unit.id in (evidence.marks if undo else counting)]
    require(units, "none of these units is discarded" if undo else "these units are discarded already")
    if not undo:
        _require_free(evidence, units)
    marked, command = [unit.id for unit in units], shlex.join(["replab", *sys.argv[1:]])
    discarded, restored = ([], marked) if undo else (marked, [])
    put_on_record(
        evidence.folder,
        Plan(evidence.folder.study, command, [], rulings=Rulings(discarded=discarded, restored=restored, why=why)),
    )
    count = f"{len(units)} unit{'s' * (len(units) > 1)}"
    say(f"{'Brought back' if undo else 'Discarded'} {count}: {abridged(unit.name for unit in units)}")
    if not undo:
        say("Nothing was deleted. The same command with --undo brings them back.")
    evidence = publish.publish(evidence.folder, installed_for(evidence), report=False)
    if location.external_uri() or location.database(evidence.folder.output_dir).exists():
        mirroring.update(evidence)
    return 0


def _meeting(evidence: Evidence, condition: str) -> list[Unit]:
    units = {unit.id: unit for unit in evidence.units()}
    frame = unit_frame(evidence, units.values())
    return [units[key] for key in frame["unit_id"][where(frame, condition, frame.attrs["metrics"])]]


def _with_ids(evidence: Evidence, prefixes: list[str]) -> list[Unit]:
    by_id = {unit.id: [unit] for unit in evidence.units()} | {a.id: [a.unit] for a in evidence.attempts}
    by_id |= {batch.id: batch.plan.units for batch in evidence.batches}
    units = []
    for prefix in prefixes:
        matches = [key for key in by_id if key.lower().startswith(prefix.lower())]
        require(matches, f"no id starts with {prefix}; training_runs.csv and `replab list` show the ids")
        require(len(matches) == 1, f"several ids start with {prefix!r}: {abridged(matches)}")
        units += by_id[matches[0]]
    return list({unit.id: unit for unit in units}.values())


def _require_free(evidence: Evidence, units: list[Unit]) -> None:
    ids = {unit.id for unit in units}
    planned = [unit for batch in evidence.batches for unit in batch.plan.units if unit.id in ids]
    if evidence.lock:  # A verdict looks at these too, although they ran before the lock.
        planned += [Unit(replace(u.cell, standing=evidence.lock.standing(u.cell.settings)), u.seed) for u in units]
    locked = abridged(unit.name for unit in planned if not unit.exploratory)
    require(not locked, f"units under a lock cannot be discarded, since that could change a verdict: {locked}")
    running = [batch.id for batch in evidence.live if any(unit.id in ids for unit in batch.plan.units)]
    require(not running, f"batch {abridged(running)} is still running some of these units: stop it first")
