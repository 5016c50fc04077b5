"""What one sweep found, as numbers, words and files for its run in MLflow.

Each function imports what it needs: ranking must cost nothing, and only figures may cost matplotlib.
"""

import math
import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING

from replab.analysis.tables.metrics import better_lower, main_metric
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import Json
from replab.launchers.model.metric_names import curve_summary
from replab.launchers.model.summary import Summary
from replab.launchers.model.units import Unit
from replab.launchers.tracking.curves import thinned

if TYPE_CHECKING:
    from replab.analysis.compare.result import Comparison

#: The sweep's figure is drawn from this many points of each curve at most.
POINTS_DRAWN = 1024
LARGEST_DRAWN = 1e75


def rank(evidence: Evidence, units: Sequence[Unit], logged: Sequence[str] = ()) -> Summary:
    """Only what the units are ranked by. While none has a result, that may be a name that they have `logged`."""
    main = main_metric(evidence) or evidence.batches[-1].plan.about.metric
    if summary := curve_summary(main):  # MLflow's table has no column for it.
        main = summary.name
    names = [name for attempt in _counted(evidence, units) for name in attempt.metrics]
    if not names:
        names = [main] if main else list(logged)
    metrics = sorted(dict.fromkeys(names), key=lambda name: name != main)
    return Summary(metrics, bool(metrics) and better_lower(evidence, metrics[0]))


def sum_up(evidence: Evidence, units: Sequence[Unit]) -> Summary:
    """All but the figures."""
    from replab.analysis.tables.files import training_runs
    from replab.analysis.verdicts import judging
    from replab.analysis.verdicts.claim import claims_table

    summary, attempts = rank(evidence, units), _counted(evidence, units)
    tables = {"training_runs.csv": training_runs(evidence, with_config=True, only=attempts)}
    cells = {unit.cell.id for unit in units if not unit.exploratory}
    judged = judging.claims(evidence) if cells else []
    if claims := [claim for claim in judged if any(panel.cell.id in cells for panel in claim.panels)]:
        tables["claims.csv"] = claims_table(claims)
        summary.verdicts = {claim.claim: claim.verdict.value for claim in claims}
    summary.files = {name: b"".join(table.chunks()) for name, table in tables.items()}
    if not any(attempt.metrics for attempt in attempts):
        return summary
    if len({unit.cell.id for unit in units}) == 1:
        _add_only_group(summary, list(filter(None, map(evidence.result_of, units))))
        return summary
    try:
        _add_comparison(summary, _comparison(evidence, units))
    except Exception as error:  # Such as too many groups.
        summary.remarks.insert(0, f"The comparison is not complete: {error}")
    return summary


def draw(evidence: Evidence, units: Sequence[Unit]) -> dict[str, bytes]:
    """The files that `replab compare --out` would write for these units, with its figures."""
    import pandas as pd

    from replab.analysis.compare.curve_figures import drawn_units

    with tempfile.TemporaryDirectory() as scratch:
        try:
            found = _comparison(evidence, units)
            drawn = set(drawn_units(found))
            paths = found.save(scratch, pd.DataFrame(_points(evidence, [unit for unit in units if unit.id in drawn])))
        except Exception as error:  # Such as values that no chart can hold.
            return {"no-figure.txt": f"{error}\n".encode(errors="backslashreplace")}
        return {path.name: path.read_bytes() for path in paths}


def _points(evidence: Evidence, units: Sequence[Unit]) -> list[Json]:
    return [
        {"unit_id": attempt.unit.id} | point
        for attempt in filter(None, map(evidence.result_of, units))
        for point in map(_drawable, thinned(attempt, POINTS_DRAWN)[0].values())
        if "step" in point
    ]


def _counted(evidence: Evidence, units: Sequence[Unit]) -> list[Attempt]:
    return [attempt for attempt in map(evidence.counted, units) if attempt]


def _comparison(evidence: Evidence, units: Sequence[Unit]) -> "Comparison":
    from replab.analysis.compare.functions import compare
    from replab.analysis.tables.frames import choices_first, unit_frame

    return compare(choices_first(unit_frame(evidence, units)))


def _add_only_group(summary: Summary, results: Sequence[Attempt]) -> None:
    """One group has nothing to be compared with, and is spared the import of pandas."""
    from replab.analysis.compare.interval import estimate_text, mean_interval

    metric = summary.metrics[0]
    values = [attempt.metrics[metric] for attempt in results if metric in attempt.metrics]
    estimate = mean_interval(values)
    _add_group(summary, metric, len(values), *estimate)
    row = [metric, str(len(values)), *estimate_text(*estimate)]
    summary.tables.append([["metric", "n", "mean", "95% interval"], row])


def _add_comparison(summary: Summary, found: "Comparison") -> None:
    from replab.analysis.compare import display

    for row in (found.tasks if len(found.tasks) else found.groups).itertuples():
        name = "/".join([found.samples.metric, row.group, *([str(row.task)] if len(found.tasks) else [])])
        _add_group(summary, name, row.n, row.mean, row.ci_low, row.ci_high)
    summary.tables, summary.remarks = display.shown(found)
    summary.files |= {name: b"".join(table.chunks()) for name, table in display.tables_of(found).items()}


def _drawable(point: Json) -> Json:
    numbers = {name: value for name, value in point.items() if isinstance(value, int | float) and name != "unit_id"}
    drawable: Json = {name: float(value) for name, value in numbers.items() if abs(value) < LARGEST_DRAWN}
    if "part" in point:
        drawable["part"] = point["part"]
    return drawable


def _add_group(summary: Summary, name: str, *values: float | None) -> None:
    named = zip(("n", "mean", "ci_low", "ci_high"), values, strict=True)
    summary.numbers |= {f"{name}/{key}": value for key, value in named if value is not None and not math.isnan(value)}
