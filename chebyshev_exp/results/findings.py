"""Which panel speaks for each method."""

from dataclasses import dataclass
from functools import cache

import yaml

from chebyshev_exp.methods import METHODS, select
from chebyshev_exp.protocol import CONFIG_DIR
from replab.analysis.coverage import Panel, panels
from replab.analysis.verdicts import Grade, grade_of
from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.store import Evidence

MOUNTAINCAR, PENDULUM = "mountaincar", "pendulum"
#: The spec's, in units of return.
TOLERANCE = 0.05

#: An environment and a method.
Key = tuple[str, str]


@dataclass(frozen=True)
class Claimed:
    value: float | str | None
    source: str = "paper"
    version: str = "v4"


@cache
def claimed() -> dict[str, Claimed]:
    return {name: Claimed(*entry) for name, entry in yaml.safe_load((CONFIG_DIR / "claimed.yaml").read_bytes()).items()}


def return_claim(key: Key) -> str:
    env, method = key
    return f"{method}_return" if env == MOUNTAINCAR else f"{env}_{method}_return"


def claimed_return(key: Key) -> float | None:
    entry = claimed().get(return_claim(key))
    return entry.value if entry and isinstance(entry.value, float) else None


def key_of(panel: Panel) -> Key:
    return panel.cell.labels["env"], panel.cell.labels["method"]


def on_named_hardware(attempt: Attempt) -> bool:
    environment = attempt.batch.environment
    return bool(environment["hf_job"]) and any("T4" in gpu.split() for gpu in environment["gpus"])


def grade(panel: Panel) -> Grade | None:
    return grade_of([panel], on_named_hardware)


class Findings:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.panels = sorted(
            panels(evidence), key=lambda p: (not p.declared, key_of(p)[0], METHODS.index(key_of(p)[1]))
        )
        declared: dict[Key, list[Panel]] = {}
        for panel in self.panels:
            if panel.declared:
                declared.setdefault(key_of(panel), []).append(panel)
        #: A method may have run on both engines or on several kinds of hardware. Coverage, grade and launch order
        #: choose among them, and no result does.
        self.counted = {
            key: max(rivals, key=lambda panel: (panel.complete, grade(panel) is Grade.FULL, len(panel.attempts)))
            for key, rivals in declared.items()
        }
        self.toys = {key_of(panel): panel for panel in reversed(self.panels) if panel.cell.standing.toy}

    def selected(self, key: Key) -> Attempt | None:
        """The policy that the protocol selects. A panel that lacks a seed selects none."""
        panel = self.counted.get(key)
        return select(panel.attempts) if panel and panel.complete else None

    def mean(self, key: Key) -> float | None:
        attempt = self.selected(key)
        return attempt.metrics["grid_mean_return"] if attempt else None

    def shown(self) -> dict[Key, Panel]:
        """For figures: each method's counted panel, or failing that the first one that has any result."""
        counted = {key: panel for key, panel in self.counted.items() if panel.attempts}
        others: dict[Key, Panel] = {}
        for panel in self.panels:
            if panel.attempts:
                others.setdefault(key_of(panel), panel)
        return others | counted
