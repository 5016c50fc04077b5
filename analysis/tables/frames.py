"""Evidence as pandas DataFrames."""

import json
import math
from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from replab.analysis.statistics.curves import capped
from replab.analysis.tables import caveats
from replab.analysis.tables.measures import has_examples, measured, require_curves
from replab.analysis.tables.metrics import directions, main_metric
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.status import planned_units
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.logs.gather import curve_so_far
from replab.launchers.execution.logs.wording import last_value_note
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Config, fingerprint, flatten
from replab.launchers.model.errors import require
from replab.launchers.model.metric_names import curve_summary, is_summary
from replab.launchers.model.source import Code, conflicts
from replab.launchers.model.units import Unit
from replab.launchers.provenance import machine
from replab.launchers.provenance.versions import Versions
from replab.launchers.terminal import warn

IDS = ("cell", "cell_id", "unit_id", "attempt_id", "batch_id", "status", "cohort", "exploratory")
CIRCUMSTANCES = ("mixed_code", "code_version", "machine_kind", "wall_seconds")


def load_runs(
    output_dir: str | PathLike[str] = "outputs", study: str | None = None, metrics: Sequence[str] = ()
) -> pd.DataFrame:
    """One row for each unit that succeeded: `seed`, the config under dotted names, the metrics and the ids.

    `metrics` adds a column for each of these summaries of curves, such as "max(accuracy)".
    """
    evidence = open_evidence(Path(output_dir).expanduser(), study)
    units = [attempt.unit for attempt in evidence.all_results]
    if unfinished := [unit for unit in planned_units(evidence) if evidence.status(unit) is not Status.SUCCEEDED]:
        warn(f"{len(unfinished)} planned units of {evidence.folder.study} have no result; `replab status` lists them")
    return result_frame(evidence, [*units, *unfinished], [metrics] if isinstance(metrics, str) else metrics)


def load_curves(
    output_dir: str | PathLike[str] = "outputs", study: str | None = None, running: bool = False
) -> pd.DataFrame:
    """One row for each point that those units logged: `seed`, the config, `step`, the logged values and the ids.

    `running` adds what the units that are running have logged so far, and the column `status`.
    """
    evidence = open_evidence(Path(output_dir).expanduser(), study)
    attempts = list(evidence.all_results)
    if running:
        attempts += [a for a in map(evidence.counted, evidence.units()) if a and a.status is Status.RUNNING]
    runs = unit_frame(evidence, [attempt.unit for attempt in attempts])
    config = runs.attrs["config"]
    curves = _points_of(attempts, reserved=[*config, *IDS])
    choices = [name for name in runs.attrs["choices"] if name not in curves]
    about = [*config, *choices, "cell", "batch_id", "unit_id", *["status"] * running]
    joined = curves.merge(runs[about], on="unit_id", how="left")
    ids = [name for name in IDS if name in joined]
    return joined[["seed", *config, *(name for name in curves if name not in ("seed", *ids)), *ids, *choices]]


def open_evidence(output_dir: Path, study: str | None) -> Evidence:
    folders = StudyFolder.all_in(output_dir, study)
    require(len(folders) == 1, f"{output_dir} holds the studies {', '.join(f.study for f in folders)}: name one")
    evidence = Evidence(folders[0])
    for loss in evidence.losses:
        warn(loss)
    return evidence


def result_frame(evidence: Evidence, units: Collection[Unit], summaries: Sequence[str] = ()) -> pd.DataFrame:
    """One row for each of these units that succeeded. `attrs` records the others, so that `compare` can count them."""
    statuses = [(unit, evidence.status(unit)) for unit in units]
    frame = unit_frame(evidence, [unit for unit, status in statuses if status is Status.SUCCEEDED])
    frame.attrs["seeds"] = sorted(set(frame["seed"].tolist()))
    frame.attrs["without_result"] = [
        (unit.cell.id, unit.cohort, unit.seed, status.value)
        for unit, status in statuses
        if status is not Status.SUCCEEDED
    ]
    for metric in [*filter(is_summary, [frame.attrs["metric"]]), *summaries]:
        if metric not in frame:
            _add_summary(frame, evidence, metric, required=metric in summaries)
    return frame


def _add_summary(frame: pd.DataFrame, evidence: Evidence, metric: str, required: bool) -> None:
    """Adds its column after those of the metrics. `steps_to` gets a second one, which says whether a run got there."""
    require(curve_summary(metric), f"there is no metric {metric!r}. A curve needs a summary, such as last({metric})")
    by_id = {attempt.id: attempt for attempt in evidence.all_results}
    attempts = [by_id[name] for name in frame["attempt_id"]]
    found = measured(attempts, metric, directions(evidence))
    if required and attempts:
        require_curves(attempts, metric, found)
    place, values = list(frame).index("cell"), found.values
    if found.reached is not None:
        tasks = frame[frame.attrs["task"]] if frame.attrs["task"] in frame else [0] * len(frame)
        for rows in frame.groupby(tasks).indices.values():
            values[rows] = capped(values[rows], found.reached[rows])
        frame.insert(place, f"{metric} reached", found.reached)
        # How far the steps count depends on the runs that are compared, so a comparison works them out again.
        frame.attrs["capped"] = [*frame.attrs.get("capped", []), metric]
    frame.insert(place, metric, values)
    frame.attrs["metrics"] = [*frame.attrs["metrics"], metric]


def unit_frame(evidence: Evidence, units: Iterable[Unit] | None = None) -> pd.DataFrame:
    """One row for each unit, by default for each planned one. `attrs` lists the `config`, `metrics` and `labels`."""
    units = list(planned_units(evidence) if units is None else units)
    order = {key: place for place, key in enumerate(dict.fromkeys(unit.cell.id for unit in units))}
    units.sort(key=lambda unit: (order[unit.cell.id], unit.seed))
    cells = {unit.cell.id: evidence.cells.get(unit.cell.id, unit.cell) for unit in units}
    own = {"seed", *IDS, *CIRCUMSTANCES, "attempt_folder", "has_examples"}
    config = _typed([_apart(flatten(cell.settings), own, "config.") for cell in cells.values()])
    labels = pd.DataFrame([cell.labels for cell in cells.values()]).drop(columns=[*config, *own], errors="ignore")
    places = [order[unit.cell.id] for unit in units]
    by_cell = pd.concat([config, labels], axis=1).iloc[places].reset_index(drop=True)

    attempts = [evidence.counted(unit) for unit in units]
    results = list(map(evidence.result_of, units))
    taken = {*own, *by_cell}
    metrics = pd.DataFrame([_apart(a.metrics, taken, "metric.") if a else {} for a in results], dtype=float)
    main = main_metric(evidence)
    names = sorted(metrics, key=lambda name: name not in (main, f"metric.{main}"))

    doubts = caveats.Caveats(evidence)
    versions = doubts.versions
    mixed = {key: bool(versions.mixed(evidence.results.get(key, []))) for key in cells}
    code, kinds = _code_versions(versions, filter(None, results)), _machine_kinds(filter(None, results))
    rows = [
        (
            *(unit.cell.name, unit.cell.id, unit.id, a and a.id, a and a.batch.id),
            *(a.status.value if a else Status.MISSING.value, (a.unit if a else unit).cohort),
            *((a.unit if a else unit).exploratory, mixed[unit.cell.id]),
            *(code.get((unit.cell.id, a.code_id), "") if a else "", kinds.get(a.machine_id, "") if a else ""),
            a.wall_seconds if a and a.wall_seconds is not None else math.nan,
        )
        for unit, a in zip(units, attempts, strict=True)
    ]
    seeds = pd.Series([unit.seed for unit in units], name="seed", dtype=None if units else int)
    parts = [seeds, by_cell[list(config)], metrics[names], by_cell[list(labels)]]
    frame = pd.concat([*parts, pd.DataFrame(rows, columns=[*IDS, *CIRCUMSTANCES])], axis=1)
    # A study's own key or metric keeps its name.
    frame = frame.join(
        pd.DataFrame(map(doubts.columns, results), columns=[n for n in caveats.COLUMNS if n not in frame])
    )
    choices = pd.DataFrame([_apart(cell.choices, frame.columns, "choice.") for cell in cells.values()])
    frame = frame.join(choices.iloc[places].reset_index(drop=True))
    frame["attempt_folder"] = [str(a.folder.absolute()) if a else None for a in attempts]
    if any(map(has_examples, filter(None, results))):
        frame["has_examples"] = [bool(a and has_examples(a)) for a in results]
    frame.attrs = {"config": list(config), "metrics": names, "metric": main, "labels": list(labels)}
    declared = {f"metric.{name}" if name in taken else name: better for name, better in directions(evidence).items()}
    for better in ("higher", "lower"):
        frame.attrs[f"{better}_is_better"] = [name for name in declared if declared[name] == better]
    first = list(filter(None, results))[:1]
    frame.attrs["last_values"] = {name: last_value_note(first, name) for a in first for name in a.last_values}
    protocol = evidence.lock.protocol if evidence.lock else {}
    tuned = [key for space in protocol.get("tuning", {}).get("spaces", {}).values() for key in flatten(space)]
    frame.attrs |= {"task": next(iter(protocol.get("tasks", {})), None), "tuned": tuned, "choices": list(choices)}
    return with_caveats(frame, doubts)


def choices_first(frame: pd.DataFrame) -> pd.DataFrame:
    """A comparison of this frame names its groups as `model=cnn`, where it would name keys of that option."""
    frame.attrs["config"] = [*frame.attrs["choices"], *frame.attrs["config"]]
    return frame


def with_caveats(frame: pd.DataFrame, doubts: caveats.Caveats) -> pd.DataFrame:
    """Records in `attrs` what cannot be vouched for about the frame's results, and how many those are."""
    ids = set(frame["attempt_id"])
    results = [attempt for attempt in doubts.evidence.all_results if attempt.id in ids]
    frame.attrs |= {"caveats": doubts.notes(results), "results": len(results), "unsettled": doubts.unsettled(results)}
    return frame


def curve_frame(evidence: Evidence, unit_ids: Iterable[str]) -> pd.DataFrame:
    """`unit_id`, `attempt_id`, `seed`, `cell_id`, `step`, and a column for each name that these units logged."""
    wanted = set(unit_ids)
    return _points_of([attempt for attempt in evidence.all_results if attempt.unit.id in wanted])


def _points_of(attempts: Sequence[Attempt], reserved: Collection[str] = ()) -> pd.DataFrame:
    curves = list(map(curve_so_far, attempts))
    ids = pd.DataFrame(
        [(a.unit.id, a.id, a.unit.seed, a.unit.cell.id) for a in attempts],
        columns=["unit_id", "attempt_id", "seed", "cell_id"],
    )
    points = pd.DataFrame([point for curve in curves for point in curve] or {"step": []})
    taken = {*ids, *reserved} - {"step"}
    points.columns = list(_apart(dict.fromkeys(points), taken, "metric."))
    return pd.concat([ids.loc[ids.index.repeat(list(map(len, curves)))].reset_index(drop=True), points], axis=1)


def _apart(values: Config, taken: Collection[str], prefix: str) -> Config:
    return {f"{prefix}{name}" if name in taken else name: value for name, value in values.items()}


def _typed(configs: list[Config]) -> pd.DataFrame:
    """Lists become JSON text, so that they can be grouped by."""
    return pd.DataFrame(
        [{key: json.dumps(v) if isinstance(v, list) else v for key, v in config.items()} for config in configs],
        index=range(len(configs)),
    )


def _code_versions(versions: Versions, attempts: Iterable[Attempt]) -> dict[tuple[str, str], str]:
    """One name for all code that does not conflict, or that a check found to give the same."""
    known: list[Code] = []
    names = {}
    for key, attempt in {(a.unit.cell.id, a.code_id): a for a in attempts if a.code}.items():
        code = versions.confirmed_code(attempt)
        place = next((at for at, other in enumerate(known) if not conflicts(code, other)), len(known))
        known[place : place + 1] = [(known[place] if place < len(known) else {}) | code]
        names[key] = place
    meanings = [fingerprint({name: file["fingerprint"] for name, file in code.items()})[:8] for code in known]
    return {key: meanings[place] for key, place in names.items()}


def _machine_kinds(attempts: Iterable[Attempt]) -> dict[str, str]:
    """Attempts that loaded fewer libraries on the same machine get the fuller description."""
    kinds = {attempt.machine_id: attempt.machine for attempt in attempts if attempt.machine}
    fullest = sorted(kinds.values(), key=len, reverse=True)
    return {
        key: machine.describe(next(other for other in fullest if not machine.differences(kind, other)))
        for key, kind in kinds.items()
    }
