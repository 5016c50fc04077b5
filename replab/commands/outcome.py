"""The end of a launch on the terminal, and its exit code."""

from collections import defaultdict

from replab.launchers.model.attempt import Status
from replab.launchers.model.protocol import TUNING
from replab.launchers.model.units import Cell, short_names
from replab.launchers.terminal import print_table, say
from replab.pipeline.steps import Result, tally


def conclude(result: Result) -> int:
    """Prints what the sweep found and where its tables are, and returns the exit code."""
    if result.sweep.options.dry_run:
        _show_plan(result)
    print(result.summary, end="" if result.summary.endswith("\n") or not result.summary else "\n", flush=True)
    if result.sweep.options.dry_run:
        return 0
    if result.sweep.options.foreground:  # It stores nothing, so its summary is all that it has.
        return 0 if result.summary else 1
    counts = result.counts
    summary = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    advice = f"; failed units run again with {result.sweep.key('retry')}=true" if counts[Status.FAILED] else ""
    say(f"{summary}{advice}. Tables: {result.evidence.folder.tables}", style="green" if result.complete else "red")
    return 0 if result.complete else 1


def _show_plan(result: Result) -> None:
    sweep, to_run = result.sweep, set(result.due)
    seeds: dict[tuple[Cell, str, str], list[int]] = defaultdict(list)
    for unit in sweep.units:
        done = result.evidence.status(unit) is Status.SUCCEEDED
        skipped = "skip (done)" if done else f"skip (failed; needs {sweep.key('retry')}=true)"
        standing = f"exploratory: {', '.join(unit.differs)}".rstrip(": ") if unit.exploratory else "protocol"
        standing = TUNING if unit.cohort == TUNING else standing
        seeds[unit.cell, standing, "run" if unit in to_run else skipped].append(unit.seed)
    names = short_names(sweep.cells)
    rows = [(names[cell.id], *rest, len(numbers), _abridge(numbers)) for (cell, *rest), numbers in seeds.items()]
    print_table("Dry run: nothing is written", ["cell", "standing", "action", "units", "seeds"], rows)
    say(tally(sweep, result.due))


def _abridge(seeds: list[int]) -> str:
    return ", ".join(map(str, seeds if len(seeds) <= 6 else [*seeds[:3], "…", seeds[-1]]))
