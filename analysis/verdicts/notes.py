"""What stands beside a verdict."""

from replab.analysis.tables.caveats import Caveats
from replab.analysis.verdicts import rules
from replab.analysis.verdicts.arm_results import ArmResults, on_named_hardware
from replab.analysis.verdicts.coverage import Panel
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.model.environment import describe_hardware
from replab.launchers.model.protocol import Rule
from replab.launchers.provenance import machine
from replab.launchers.registration.protocol import endpoints_of, rules_of


class VerdictNotes:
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
        if unlocked := self._unlocked(attempts):
            notes.append(f"Its units loaded code that the lock does not cover ({', '.join(unlocked)}).")
        notes += self.caveats.notes(attempts, self.entry.get("data")) + self.caveats.failed_attempts(attempts)
        if written["test"] in rules.ON_ARMS and written["test"] != "welch_t":
            seeds = sorted({a.unit.seed for a in attempts})
            split = [seed for seed in seeds if machine.mixed(a.machine for a in attempts if a.unit.seed == seed)]
            notes += [f"{len(split)} of {len(seeds)} pairs ran on two kinds of machine."] if split else []
        elif machine.mixed(attempt.machine for attempt in attempts):
            notes.append("Its units ran on several kinds of machine.")
        return notes + self._untuned(written)

    def _unlocked(self, attempts: list[Attempt]) -> list[str]:
        """The files that the attempts loaded, and that no entry of the lock has."""
        names: set[str] = set()
        for attempt in {attempt.code_id: attempt for attempt in attempts}.values():
            source = attempt.batch.plan.source
            packages = source.packages if source and not source.script else []
            # No unit loads a package's `__main__`. A record that has it lists the whole package, loaded or not.
            listed = tuple(f"{package}/" for package in packages if f"{package}/__main__.py" in attempt.code)
            outside = attempt.code.keys() - self.lock.locked_names(attempt.code).keys()
            names.update(name for name in outside if not name.startswith(listed))
        return sorted(names)

    def _untuned(self, written: Rule) -> list[str]:
        """A tuned arm has an advantage over one that was not."""
        if "tuning" not in self.protocol:
            return []
        arms: dict[str, None] = {}
        for rule in rules_of(written):
            if "treated" in rule:
                arms |= dict.fromkeys([rule["control"], rule["treated"]])
            else:
                arms |= dict.fromkeys(endpoint["arm"] for endpoint in endpoints_of(self.protocol, rule).values())
        tuning = self.protocol["tuning"]
        if not (tuned := [arm for arm in arms if arm in tuning["spaces"]]):
            return []
        budget = f"{' and '.join(tuned)} had {tuning['trials']} trials"
        return [f"{arm} was not tuned, while {budget}." for arm in arms if arm not in tuned]
