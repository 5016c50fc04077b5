"""`summary.csv`: one row for each method and panel."""

from collections.abc import Iterator

import numpy as np

from chebyshev_exp.methods import TRAINED, select, selection_metric
from chebyshev_exp.results.findings import Findings, key_of
from replab.results import Panel, Row, Table

ALL_SEEDS = "training_all_seeds_v1"
BEST_BY = {"grid_mean_return": "best_by_fixed_grid_mean_v1", "selection_mean_return": "best_by_selection_mean_v1"}
EXPLORATORY_BEST, EXPLORATORY_ALL_SEEDS = "exploratory_best", "exploratory_all_seeds"
COLUMNS = (
    *("method", "env", "panel", "mean_return", "regret", "std_return", "min_return", "max_return", "reported"),
    *("regret_improvement", "mean_episode_length", "mean_terminal_velocity", "status", "grade", "counted", "planned"),
    *("succeeded", "gaps", "cell", "engine", "hardware", "seed", "batch_id", "attempt_id"),
)


def primary_panel(env: str) -> str:
    return f"{env}_primary_v1"


def summary(findings: Findings) -> Table:
    return Table(COLUMNS, [row for panel in findings.panels for row in _rows(findings, panel)])


def _rows(findings: Findings, panel: Panel) -> Iterator[Row]:
    env, method = key = key_of(panel)
    common = {
        **panel.cell.labels,
        "cell": panel.cell.name,
        "status": "complete" if panel.complete else "incomplete",
        "grade": findings.grade(panel),
        "counted": findings.counted.get(key) is panel,
        "planned": len(panel.seeds),
        "succeeded": len(panel.attempts),
        "gaps": panel.gaps,
    }
    # A missing seed is never dropped: a declared panel that lacks one has no numbers.
    measurable = panel.complete or (panel.attempts and not panel.declared)
    best = _best(findings, panel) if measurable else {}
    if panel.declared:
        names = [primary_panel(env), *([BEST_BY[selection_metric(method)]] if method in TRAINED else [])]
        yield from (common | best | {"panel": name, "reported": findings.claimed_return(key)} for name in names)
    else:
        yield common | best | {"panel": EXPLORATORY_BEST}
    if method in TRAINED:
        name = ALL_SEEDS if panel.declared else EXPLORATORY_ALL_SEEDS
        yield common | (_over_seeds(panel) if measurable else {}) | {"panel": name}


def _best(findings: Findings, panel: Panel) -> Row:
    attempt = select(panel.attempts)
    row: Row = {name.removeprefix("grid_"): value for name, value in attempt.metrics.items()}
    baseline = findings.selected((key_of(panel)[0], "zoo_ars"))
    if baseline and panel.declared and key_of(panel)[1] in TRAINED and row.get("regret", 0) > 0:
        row["regret_improvement"] = baseline.metrics["regret"] / row["regret"]
    return row | {"seed": attempt.unit.seed, "batch_id": attempt.batch.id, "attempt_id": attempt.id}


def _over_seeds(panel: Panel) -> Row:
    means = np.array([attempt.metrics["grid_mean_return"] for attempt in panel.attempts])
    row = {f"{name}_return": float(getattr(means, name)()) for name in ("mean", "std", "min", "max")}
    for name in {"regret", "mean_episode_length", "mean_terminal_velocity"} & set(panel.attempts[0].metrics):
        row[name] = float(np.mean([attempt.metrics[name] for attempt in panel.attempts]))
    return row
