"""How often a whole protocol, selection included, gives the paper's result. All of it is exploratory."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from chebyshev_exp.methods import COHORT, FIRST_FRESH_SEED, TRAINED, select
from chebyshev_exp.results.findings import MOUNTAINCAR, Findings, Key, key_of
from replab.packaged import fingerprint, flatten
from replab.results import Panel, Row, Table, statistics

PERTURBATION = "algo.initial_scale"
PERTURBED_VARIANT = f"{PERTURBATION} varied"
#: A seed has learnt if its car reaches the goal from half of the starts, or if its pendulum's mean return is this
#: high. A pendulum left hanging or spinning scores below -900.
PENDULUM_LEARNT = -400.0
SHARES = ("within_tolerance", "beat_baseline", "learnt")
COHORT_COLUMNS = ("analysis", "method", "env", "variant", "cohort", "status", "selected_return", "seed", "attempt_id")
ODDS_COLUMNS = (
    *("analysis", "method", "env", "variant", "role", "cohorts", "incomplete_cohorts", "seeds"),
    *("selected_min", "selected_median", "selected_max", "reported", "share_below_reported", "baseline"),
    *(f"{name}_{part}" for name in SHARES for part in ("share", "low", "high")),
    *("iqm", "iqm_low", "iqm_high", "cell"),
)


@dataclass
class Repeats:
    """Cohorts that repeat one setting: on fresh seeds, or on the protocol's seeds under tiny perturbations."""

    key: Key
    variant: str
    cell: str
    cohorts: dict[str, Panel] = field(default_factory=dict)

    @property
    def labels(self) -> Row:
        analysis = "sensitivity" if self.variant else "odds"
        return {"analysis": analysis, "env": self.key[0], "method": self.key[1], "variant": self.variant or "protocol"}


def repeats(findings: Findings) -> list[Repeats]:
    found: dict[str, Repeats] = {}
    for panel in findings.panels:
        cell, standing = panel.cell, panel.cell.standing
        if panel.declared or key_of(panel)[1] not in TRAINED or not standing.cohorts:
            continue
        planned, settings = standing.cohorts[COHORT], flatten(cell.config)
        changes = "toy" if standing.toy else " ".join(f"{key}={settings.get(key)}" for key in standing.differs)
        size = len(planned)
        for index in sorted({(seed - FIRST_FRESH_SEED) // size for seed in panel.seeds if seed >= FIRST_FRESH_SEED}):
            first = FIRST_FRESH_SEED + index * size
            group = found.setdefault(cell.id, Repeats(key_of(panel), changes, cell.name))
            group.cohorts[f"seeds from {first}"] = Panel(panel.evidence, cell, panel.cohort, range(first, first + size))
        if standing.differs == [PERTURBATION] and set(panel.seeds) & set(planned):
            scale = settings.pop(PERTURBATION)
            name = " ".join(cell.labels.values())
            group = found.setdefault(fingerprint(settings), Repeats(key_of(panel), PERTURBED_VARIANT, name))
            group.cohorts[f"{PERTURBATION}={scale}"] = Panel(panel.evidence, cell, panel.cohort, planned)
    return sorted(found.values(), key=lambda group: (bool(group.variant), group.key, group.variant))


def odds_tables(findings: Findings) -> dict[str, Table]:
    groups = repeats(findings)
    return {
        "odds.csv": Table(ODDS_COLUMNS, [_odds(findings, group) for group in groups]),
        "odds_cohorts.csv": Table([*COHORT_COLUMNS, "cell"], [row for group in groups for row in _cohorts(group)]),
    }


def _cohorts(group: Repeats) -> Iterator[Row]:
    for name, panel in group.cohorts.items():
        row = group.labels | {"cohort": name, "status": "incomplete", "cell": group.cell}
        if panel.complete:
            best = select(panel.attempts)
            row |= {"status": "complete", "selected_return": best.metrics["grid_mean_return"]}
            row |= {"seed": best.unit.seed, "attempt_id": best.id}
        yield row


def _odds(findings: Findings, group: Repeats) -> Row:
    complete = [panel for panel in group.cohorts.values() if panel.complete]
    metrics = [attempt.metrics for panel in complete for attempt in panel.attempts]
    reported, baseline = findings.claimed_return(group.key), findings.mean((group.key[0], "zoo_ars"))
    row = group.labels | {"role": "exploratory", "cell": group.cell, "reported": reported, "baseline": baseline}
    row |= {"tolerance": findings.rule_on_return(group.key).get("tolerance")}
    row |= {"cohorts": len(complete), "incomplete_cohorts": len(group.cohorts) - len(complete), "seeds": len(metrics)}
    if not complete or reported is None:
        return row
    selected = np.array([select(panel.attempts).metrics["grid_mean_return"] for panel in complete])
    means = [values["grid_mean_return"] for values in metrics]
    arrived = np.array([values["terminated_share"] for values in metrics]) >= 0.5
    events = {
        "within_tolerance": np.abs(selected - reported) <= row["tolerance"],
        "beat_baseline": None if baseline is None else selected > baseline,
        "learnt": arrived if group.key[0] == MOUNTAINCAR else np.greater(means, PENDULUM_LEARNT),
    }
    for name, happened in events.items():
        if happened is not None:
            low, high = statistics.share_interval(int(happened.sum()), len(happened))
            row |= {f"{name}_share": float(happened.mean()), f"{name}_low": low, f"{name}_high": high}
    row |= {f"selected_{name}": float(getattr(np, name)(selected)) for name in ("min", "median", "max")}
    row |= dict(zip(("iqm", "iqm_low", "iqm_high"), statistics.interquartile_mean(means), strict=True))
    return row | {"share_below_reported": float((selected < reported).mean())}
