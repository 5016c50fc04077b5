"""What one sweep found, as numbers, words and files for its run in MLflow."""

import math
import tempfile
from collections.abc import Sequence

from replab.analysis.compare.interval import estimate_text, mean_interval
from replab.analysis.tables.files import Table, training_runs
from replab.analysis.tables.metrics import directions, main_metric
from replab.analysis.verdicts import judging
from replab.analysis.verdicts.claim import claims_table
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import Json
from replab.launchers.model.summary import Summary
from replab.launchers.model.units import Unit
from replab.launchers.tracking.curves import thinned

#: The sweep's figure is drawn from this many points of each curve at most.
POINTS_DRAWN = 1024
LARGEST_DRAWN = 1e75


def sum_up(evidence: Evidence, units: Sequence[Unit], brief: bool) -> Summary:
    """If `brief`, only what the units are ranked by."""
    attempts = [attempt for attempt in map(evidence.counted, units) if attempt]
    main = main_metric(evidence)
    metrics = sorted(dict.fromkeys(name for a in attempts for name in a.metrics), key=lambda name: name != main)
    summary = Summary(metrics, bool(metrics) and directions(evidence).get(metrics[0]) == "lower")
    if brief:
        return summary
    runs, ids = training_runs(evidence, with_config=True), {attempt.id for attempt in attempts}
    tables = {"training_runs.csv": Table(runs.columns, [row for row in runs.rows if row["attempt_id"] in ids])}
    cells = {unit.cell.id for unit in units if not unit.exploratory}
    judged = judging.claims(evidence) if cells else []
    if claims := [claim for claim in judged if any(panel.cell.id in cells for panel in claim.panels)]:
        tables["claims.csv"] = claims_table(claims)
        summary.verdicts = {claim.claim: claim.verdict.value for claim in claims}
    summary.files = {name: b"".join(table.chunks()) for name, table in tables.items()}
    if metrics and len({unit.cell.id for unit in units}) > 1:
        try:
            _compare(summary, evidence, units)
        except Exception as error:  # Too many groups, or values that no chart can hold.
            summary.remarks.insert(0, f"The comparison is not complete: {error}")
    elif metrics:  # One group has nothing to be compared with, and is spared seconds of imports.
        values = [attempt.metrics[metrics[0]] for attempt in attempts if metrics[0] in attempt.metrics]
        estimate = mean_interval(values)
        _add_group(summary, metrics[0], len(values), *estimate)
        row = [metrics[0], str(len(values)), *estimate_text(*estimate)]
        summary.tables.append([["metric", "n", "mean", "95% interval"], row])
    return summary


def _compare(summary: Summary, evidence: Evidence, units: Sequence[Unit]) -> None:
    import pandas as pd

    from replab.analysis.compare import display
    from replab.analysis.compare.functions import compare
    from replab.analysis.tables.frames import choices_first, unit_frame

    found = compare(choices_first(unit_frame(evidence, units)))
    for row in (found.tasks if len(found.tasks) else found.groups).itertuples():
        name = "/".join([found.samples.metric, row.group, *([str(row.task)] if len(found.tasks) else [])])
        _add_group(summary, name, row.n, row.mean, row.ci_low, row.ci_high)
    summary.tables, summary.remarks = display.shown(found)
    points = [
        {"unit_id": attempt.unit.id, "step": point["step"]} | point
        for attempt in filter(None, map(evidence.counted, units))
        for point in map(_drawable, thinned(attempt, POINTS_DRAWN)[0].values())
        if "step" in point
    ]
    curves = pd.DataFrame(points)
    with tempfile.TemporaryDirectory() as scratch:
        summary.files |= {path.name: path.read_bytes() for path in found.save(scratch, curves)}


def _drawable(point: Json) -> dict[str, float]:
    numbers = {name: value for name, value in point.items() if isinstance(value, int | float) and name != "unit_id"}
    return {name: float(value) for name, value in numbers.items() if abs(value) < LARGEST_DRAWN}


def _add_group(summary: Summary, name: str, *values: float | None) -> None:
    named = zip(("n", "mean", "ci_low", "ci_high"), values, strict=True)
    summary.numbers |= {f"{name}/{key}": value for key, value in named if value is not None and not math.isnan(value)}
