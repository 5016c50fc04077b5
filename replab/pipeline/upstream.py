"""The units that a sweep's units build on. They run first."""

from collections.abc import Callable
from dataclasses import replace

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.attempt import Status
from replab.launchers.model.errors import require
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Unit, Upstream
from replab.launchers.planning.identity import told_apart
from replab.launchers.planning.study import BaseStudy
from replab.launchers.terminal import say, warn

LONGEST_CHAIN = 50


def with_upstream(
    study: BaseStudy, sweep: Sweep, run: Callable[[BaseStudy, Sweep], tuple[Sweep, Evidence]]
) -> tuple[Sweep, set[str]]:
    """Gives each unit the results that it needs. Also returns the ids of those that cannot run for lack of one."""
    needs = {unit: study.needs_of(unit) for unit in sweep.units}
    wanted: dict[BaseStudy, dict[str, Unit]] = {}
    checked: set[tuple[str, str]] = set()
    for unit, named in needs.items():
        for other, needed in named.values():
            _refuse_circles(other, needed, [(study.name, unit.id, unit.name)], checked)
            wanted.setdefault(other, {}).setdefault(needed.id, needed)
    results: dict[tuple[BaseStudy, str], Attempt | None] = {}
    # `force` and `foreground` are about the units that the command names.
    options = replace(sweep.options, force=False, foreground=False, units_per_gpu=None)
    for other, units in wanted.items():
        say(f"{study.name} needs {len(units)} units of {other.name}")
        stored, evidence = run(
            other,
            replace(
                sweep, units=told_apart(list(units.values())), options=options, former={}, settings_of=other.settings_of
            ),
        )
        results |= {(other, key): evidence.counted(unit) for key, unit in zip(units, stored.units, strict=True)}
    completed, blocked = [], set()
    for unit, named in needs.items():
        upstream = {}
        for name, (other, needed) in named.items():
            attempt = results[other, needed.id]
            upstream[name] = _as_upstream(other, needed, attempt)
            if not upstream[name]["attempt_id"] and not sweep.options.dry_run:
                blocked.add(unit.id)
                cause = f"{attempt.status}: {attempt.cause}" if attempt else "is missing"
                warn(f"{unit.name} cannot run, since {needed.name} {cause}")
        completed.append(replace(unit, upstream=upstream) if upstream else unit)
    return replace(sweep, units=completed), blocked


def _refuse_circles(
    study: BaseStudy, unit: Unit, chain: list[tuple[str, str, str]], checked: set[tuple[str, str]]
) -> None:
    names = " needs ".join([*(name for *_, name in chain[:3]), *["…"] * (len(chain) > 3), unit.name])
    require(all(link[:2] != (study.name, unit.id) for link in chain), f"`needs` goes in a circle: {names}")
    require(len(chain) < LONGEST_CHAIN, f"a chain of `needs` is limited to {LONGEST_CHAIN} units: {names}")
    if (study.name, unit.id) not in checked:
        for other, needed in study.needs_of(unit).values():
            _refuse_circles(other, needed, [*chain, (study.name, unit.id, unit.name)], checked)
        checked.add((study.name, unit.id))


def _as_upstream(study: BaseStudy, unit: Unit, attempt: Attempt | None) -> Upstream:
    if not attempt or attempt.status is not Status.SUCCEEDED:
        return Upstream(study=study.name, unit_id=unit.id, attempt_id="", folder="", metrics={})
    folder = "/".join(attempt.folder.parts[-6:])
    return Upstream(
        study=study.name, unit_id=attempt.unit.id, attempt_id=attempt.id, folder=folder, metrics=attempt.metrics
    )
