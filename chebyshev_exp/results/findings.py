"""Which panel speaks for each method."""

from collections.abc import Mapping
from typing import Any

from chebyshev_exp.methods import METHODS, select
from replab.packaged import Attempt, Evidence
from replab.results import Grade, Judge, Panel, panels

MOUNTAINCAR, PENDULUM = "mountaincar", "pendulum"

#: An environment and a method.
Key = tuple[str, str]


def return_claim(key: Key) -> str:
    env, method = key
    return f"{method}_return" if env == MOUNTAINCAR else f"{env}_{method}_return"


def key_of(panel: Panel) -> Key:
    return panel.cell.labels["env"], panel.cell.labels["method"]


class Findings:
    def __init__(self, evidence: Evidence) -> None:
        assert evidence.lock
        self.evidence, self.judge = evidence, Judge(evidence, evidence.lock)
        self.panels = sorted(
            panels(evidence), key=lambda p: (not p.declared, key_of(p)[0], METHODS.index(key_of(p)[1]))
        )
        declared: dict[Key, list[Panel]] = {}
        for panel in self.panels:
            if panel.declared:
                declared.setdefault(key_of(panel), []).append(panel)
        self.counted = {key: max(rivals, key=lambda p: self.judge.rank([p])) for key, rivals in declared.items()}
        rules = (rule for claim in self.judge.protocol["claims"] for rule in [claim, *claim.get("also", [])])
        self._rules = {rule["measure"]: rule for rule in rules if rule["test"] == "within"}

    def rule_on_return(self, key: Key) -> Mapping[str, Any]:
        """The protocol's `value` and `tolerance` for a method's return, if it has any."""
        return self._rules.get(return_claim(key).removesuffix("_return"), {})

    def claimed_return(self, key: Key) -> float | None:
        return self.rule_on_return(key).get("value")

    def grade(self, panel: Panel) -> Grade | None:
        return self.judge.grade([panel])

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
