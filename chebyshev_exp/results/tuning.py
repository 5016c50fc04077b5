"""`tuning.csv`: the settings that the authors tried on Pendulum, with their five best seeds beside ours."""

from statistics import fmean

import yaml

from chebyshev_exp.methods import COHORT, FIRST_FRESH_SEED
from chebyshev_exp.protocol import CONFIG_DIR, cell_name
from chebyshev_exp.results.findings import PENDULUM, Findings, key_of
from replab.packaged import EXPLORATORY, Cell, flatten
from replab.results import Panel, Row, Table, statistics

KEYS = ("degree", "algo.steps", "algo.learning_rate", "algo.delta_std", "algo.n_delta", "algo.n_top")
PLACES = range(1, 6)
COLUMNS = (
    *(*KEYS, "seeds", "chosen", "status", "mean", "p_against_chosen"),
    *(f"{whose}_{place}" for whose in ("best", "reported") for place in PLACES),
    *("seconds", "reported_seconds", "cell"),
)
SEEDS = ("planned", "fresh")


def tuning(findings: Findings) -> Table:
    """A row for each setting and cohort that was begun. One that lacks a seed has no numbers."""
    cells: dict[tuple[float, ...], Cell] = {}
    for panel in findings.panels:
        if key_of(panel) == (PENDULUM, "ch_ars") and set(panel.cell.standing.differs) <= set(KEYS):
            cells.setdefault(tuple(flatten(panel.cell.config)[key] for key in KEYS), panel.cell)
    if len(cells) < 2:
        return Table(COLUMNS, [])
    planned = findings.judge.arms[cell_name(PENDULUM, "ch_ars")]["cohorts"][COHORT]
    reported = yaml.safe_load((CONFIG_DIR / "tuning.reported.yaml").read_bytes())
    tried = [(entry, cells[tuple(entry["setting"])]) for entry in reported if tuple(entry["setting"]) in cells]
    rows = []
    for name, seeds in zip(SEEDS, (planned, range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + len(planned))), strict=True):
        panels = [(entry, Panel(findings.evidence, cell, EXPLORATORY, seeds)) for entry, cell in tried]
        chosen = next((panel for _, panel in panels if not panel.cell.standing.differs and panel.complete), None)
        rows += [
            {"seeds": name} | _row(entry, panel, chosen) for entry, panel in panels if any(panel.outcomes.values())
        ]
    return Table(COLUMNS, rows)


def _row(reported: Row, panel: Panel, chosen: Panel | None) -> Row:
    row: Row = dict(zip(KEYS, reported["setting"], strict=True))
    row |= {f"reported_{place}": reported["best"][place - 1] for place in PLACES}
    row |= {"reported_seconds": reported["seconds"], "chosen": not panel.cell.standing.differs, "cell": panel.cell.name}
    if not panel.complete:
        return row | {"status": "incomplete"}
    means = _means(panel)
    row |= {f"best_{place}": sorted(means)[-place] for place in PLACES}
    row |= {"status": "complete", "mean": fmean(means), "seconds": sum(a.wall_seconds or 0 for a in panel.attempts)}
    return row | {"p_against_chosen": chosen and statistics.paired_test(_means(chosen), means).p_value}


def _means(panel: Panel) -> list[float]:
    return [attempt.metrics["grid_mean_return"] for attempt in panel.attempts]
