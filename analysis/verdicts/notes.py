"""What stands beside a verdict."""

from replab.analysis.tables.caveats import Caveats
from replab.analysis.verdicts import rules
from replab.analysis.verdicts.arm_results import ArmResults, on_named_hardware
from replab.analysis.verdicts.coverage import Panel
from replab.launchers.evidence.batch import Attempt
from replab.launchers.model.environment import describe_hardware
from replab.launchers.model.protocol import Rule
from replab.launchers.provenance import machine


class Notes:
    def __init__(self, results: ArmResults) -> None:
        self.evidence, self.lock = results.evidence, results.lock
        self.entry, self.protocol = results.entry, results.protocol
        self.caveats = Caveats(self.evidence)

    def deviations(self, panels: list[Panel]) -> list[str]:
        def place(attempt: Attempt) -> str:
            facts = [
                f"{key}={attempt.facts[key]}" for key in self.protocol["hardware"]["observed"] if key in attempt.facts
            ]
            return describe_hardware(attempt.batch.environment) + (f" ({', '.join(facts)})" if facts else "")

        elsewhere = {place(a) for panel in panels for a in panel.attempts if not on_named_hardware(self.protocol, a)}
        return [
            f"Run on {at}, where the protocol names {self.protocol['hardware']['name']}." for at in sorted(elsewhere)
        ]

    def on(self, written: Rule, panels: list[Panel]) -> list[str]:
        notes = [f"The evidence is not whole: {loss}." for loss in self.evidence.losses]
        attempts = [attempt for panel in panels for attempt in panel.attempts]
        mixed = {panel.cell.name: names for panel in panels if (names := self.caveats.versions.mixed(panel.attempts))}
        notes += [f"{cell} mixes versions of the code ({', '.join(names)})." for cell, names in mixed.items()]
        if not mixed and (names := self.caveats.versions.mixed(attempts)):
            notes.append(f"Its arms ran on different versions of the code ({', '.join(names)}).")
        locked = {name for entry in self.lock.entries for name in entry.get("code", {})}
        if unlocked := sorted({name for a in {a.code_id: a for a in attempts}.values() for name in a.code} - locked):
            notes.append(f"Its units loaded code that the lock does not cover ({', '.join(unlocked)}).")
        notes += self.caveats.notes(attempts, self.entry.get("data")) + self.caveats.failed_attempts(attempts)
        if written["test"] in rules.ON_ARMS and written["test"] != "welch_t":
            seeds = sorted({a.unit.seed for a in attempts})
            split = [seed for seed in seeds if machine.mixed(a.machine for a in attempts if a.unit.seed == seed)]
            notes += [f"{len(split)} of {len(seeds)} pairs ran on two kinds of machine."] if split else []
        elif machine.mixed(attempt.machine for attempt in attempts):
            notes.append("Its units ran on several kinds of machine.")
        return notes
