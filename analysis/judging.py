"""From the lock that the evidence holds to its verdicts. It needs nothing of the study."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from replab.analysis import rules
from replab.analysis.coverage import Panel
from replab.analysis.verdicts import Claim, Grade, Verdict, grade_of
from replab.launchers import machine
from replab.launchers.code.versions import Versions, unrecorded
from replab.launchers.environment import describe_hardware
from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.lock import Lock, fixed_by
from replab.launchers.protocol import DESCRIPTIVE, cohorts_of, expressions_of, names_in, rules_of
from replab.launchers.units import Config, differing, fingerprint, flatten


class LackingError(Exception):
    """A complete panel lacks what an endpoint measures."""


def claims(evidence: Evidence) -> list[Claim]:
    """The first verdicts, each followed by any other that an amendment gives once results existed."""
    if not (lock := evidence.lock):
        return []
    ran_under = {a.unit.cell.standing.protocol_hash for a in evidence.attempts if not a.unit.exploratory}
    seen = [
        bool(entry.get("results_existed") or ran_under.intersection(lock.hashes[:index]))
        for index, entry in enumerate(lock.entries)
    ]
    first = seen.count(False) - 1
    histories = {claim.claim: [claim] for claim in Judge(evidence, lock, first).claims()}
    for index in range(first + 1, len(lock.entries)):
        for claim in Judge(evidence, lock, index).claims():
            history = histories.setdefault(claim.claim, [])
            if not history or _substance(history[-1]) != _substance(claim):
                history.append(replace(claim, claim=f"{claim.claim} (amendment {index})", amendment=index))
    amendments = [
        f"Amendment {index}, made {'after results existed' if seen[index] else 'before any result'}: {entry['reason']}"
        for index, entry in enumerate(lock.entries[1:], start=1)
    ]
    found = [claim for history in histories.values() for claim in history]
    for claim in found:
        claim.amendments = amendments
    return found


def _substance(claim: Claim) -> object:
    return claim.rule, claim.verdict, claim.measured


def on_named_hardware(protocol: Config, attempt: Attempt) -> bool:
    """By what the attempt observed, and never by its config. Any will do for a protocol that names none."""
    environment = attempt.batch.environment

    def observed(key: str, wanted: object) -> bool:
        if key == "gpu":
            return any(str(wanted) in gpu.split() for gpu in environment["gpus"])
        return bool(environment["hf_job"]) == wanted if key == "hf_job" else attempt.facts.get(key) == wanted

    return all(observed(*item) for item in protocol.get("hardware", {}).get("observed", {}).items())


class Judge:
    """Under one entry of a lock, by default the last."""

    def __init__(self, evidence: Evidence, lock: Lock, index: int = -1) -> None:
        self.evidence, self.lock, self.index = evidence, lock, index % len(lock.entries)
        self.protocol, self.arms = lock.protocol_at(self.index), lock.entries[self.index]["cells"]
        self.versions = evidence.versions_under(lock.hashes[: self.index + 1])
        self._rivals: dict[tuple[str, str], list[Panel]] = {}

    def grade(self, panels: Sequence[Panel]) -> Grade | None:
        return grade_of(panels, lambda attempt: on_named_hardware(self.protocol, attempt))

    def rank(self, panels: Sequence[Panel]) -> tuple[int, bool, int]:
        """An arm may have run under several free settings. Coverage, grade and launch order choose; no result does."""
        full = self.grade(panels) is Grade.FULL
        return sum(panel.complete for panel in panels), full, sum(len(panel.attempts) for panel in panels)

    def rivals(self, arm: str, cohort: str) -> list[Panel]:
        if (arm, cohort) not in self._rivals:
            settings, seeds = flatten(self.arms[arm]["settings"]), self.arms[arm]["cohorts"][cohort]
            self._rivals[arm, cohort] = [
                Panel(self.evidence, self.evidence.cells[key], cohort, seeds, self.versions.get(key, 0))
                for key, (fixed, planned) in self._launched.items()
                if not planned.isdisjoint(seeds) and fixed == settings and not differing(fixed, settings)
            ]
        return self._rivals[arm, cohort]

    def panel(self, arm: str, cohort: str) -> Panel | None:
        return max(self.rivals(arm, cohort), key=lambda panel: self.rank([panel]), default=None)

    def claims(self) -> Iterator[Claim]:
        return map(self._claim, self.protocol["claims"])

    @cached_property
    def _launched(self) -> dict[str, tuple[Config, set[int]]]:
        """For each cell, the settings that the protocol would fix, and the seeds that were planned."""
        cells = self.evidence.cells
        found = {key: (flatten(fixed_by(self.protocol, cell.settings)), set[int]()) for key, cell in cells.items()}
        for unit in self.evidence.units():
            found[unit.cell.id][1].add(unit.seed)
        return found

    def _claim(self, written: Config) -> Claim:
        endpoints = [self._endpoints(rule) for rule in rules_of(written)]
        panels = [self._panels(rule, needed) for rule, needed in zip(rules_of(written), endpoints, strict=True)]
        needs = {need: panel for found in panels for need, panel in found.items()}
        gaps = [gap for (arm, _), panel in needs.items() if (gap := panel.gaps if panel else self._absence(arm))]
        outcomes: list[rules.Outcome | None] = []
        for rule, needed, found in zip(rules_of(written), endpoints, panels, strict=True):
            try:
                outcomes.append(self._outcome(rule, needed, found))
            except LackingError as error:
                gaps, outcomes = [*gaps, str(error)], [*outcomes, None]
        present = [panel for panel in needs.values() if panel]
        toys = [toy for (arm, _), panel in needs.items() if not panel for toy in self._toys(arm)]
        grade, first, attempts = self.grade([*present, *toys]), outcomes[0], [a for p in present for a in p.attempts]
        reason = "; ".join(dict.fromkeys(gaps)) or " ".join(outcome.reason for outcome in outcomes if outcome)
        verdict = Verdict.INCOMPLETE
        if written["test"] == "unverified":
            verdict, reason, gaps, grade, present = Verdict.UNVERIFIED, written["reason"], [], None, []
        elif not gaps:
            repeats = "claim_source" in written or "value" in written
            verdict = Verdict.of(all(outcome and outcome.holds for outcome in outcomes), repeats)
        assumed = [text for arm, _ in needs for text in self.protocol.get("assumptions", {}).get(arm, []) if present]
        order = " > ".join(written.get("order", [])) or None
        reported = written.get("value", written.get("reported", order))
        return Claim(
            written["name"],
            written.get("statement") or written["name"],
            written.get("claim_source", ""),
            written.get("paper_version", ""),
            reported,
            first.measured if first and first.measured == first.measured else None,
            verdict,
            Grade.LOCAL if gaps and grade is Grade.FULL else grade,
            reason,
            list(dict.fromkeys([*written.get("assumptions", []), *assumed])),
            self._deviations(present),
            rules.ON_ENDPOINTS.get(written["test"], None if verdict is Verdict.UNVERIFIED else rules.two_arms),
            [("training_runs.csv", {"cell": panel.cell.name, "cohort": panel.cohort}) for panel in present],
            attempts,
            gaps=list(dict.fromkeys(gaps)),
            notes=self._notes(written, present),
            test=first.test if first else None,
            rule={key: value for key, value in written.items() if key not in DESCRIPTIVE}
            | {"endpoints": {name: endpoint for needed in endpoints for name, endpoint in needed.items() if name}},
            group=written.get("group", ""),
            superseded=written.get("superseded", False),
            panels=present,
            side=first.side if first else "",
        )

    def _endpoints(self, rule: Config) -> dict[str, Config]:
        if "treated" in rule:
            return {}
        names = [name for expression in expressions_of(rule) for name in names_in(expression) if name != "value"]
        return ({"": rule} if "arm" in rule else {}) | {name: self.protocol["endpoints"][name] for name in names}

    def _need(self, rule: Config, key: str = "arm") -> tuple[str, str]:
        return rule[key], rule.get("cohort", next(iter(cohorts_of(self.protocol))))

    def _panels(self, rule: Config, endpoints: dict[str, Config]) -> dict[tuple[str, str], Panel | None]:
        if "treated" not in rule:
            return {need: self.panel(*need) for need in map(self._need, endpoints.values())}
        # Two arms are compared only under the same free settings.
        needs = [self._need(rule, key) for key in ("control", "treated")]
        together: dict[str, dict[tuple[str, str], Panel]] = {}
        for need, panel in ((wanted, rival) for wanted in needs for rival in self.rivals(*wanted)):
            fixed = self._launched[panel.cell.id][0]
            free = {key: value for key, value in flatten(panel.cell.settings).items() if key not in fixed}
            together.setdefault(fingerprint(free), {})[need] = panel
        best = max(together.values(), key=lambda found: self.rank([*found.values()]), default={})
        return {need: best.get(need) for need in needs}

    def _outcome(
        self, rule: Config, endpoints: dict[str, Config], found: dict[tuple[str, str], Panel | None]
    ) -> rules.Outcome | None:
        panels = {need: panel for need, panel in found.items() if panel and panel.complete}
        if len(panels) < len(found):
            return None
        if "treated" in rule:
            return rules.two_arms(rule, *([_measure(a, rule) for a in panel.attempts] for panel in panels.values()))
        values = {name: _value(endpoint, panels[self._need(endpoint)]) for name, endpoint in endpoints.items()}
        if rule["test"] == "unverified":
            shown = " to ".join(f"{rules.evaluate(expression, values):.2f}" for expression in expressions_of(rule))
            return rules.Outcome(False, shown or None, "")
        return rules.ON_ENDPOINTS[rule["test"]](rule, values)

    def _toys(self, arm: str) -> list[Panel]:
        """The cells that are this arm but for reduced budgets and other small changes."""
        cells = [cell for cell in self.evidence.cells.values() if cell.standing.toy]
        settings = flatten(self.arms[arm]["settings"])
        near = [cell for cell in cells if differing(settings, self._launched[cell.id][0]) == cell.standing.differs]
        return [Panel(self.evidence, cell, "", []) for cell in near]

    def _absence(self, arm: str) -> str:
        return f"{arm} has no result under the protocol" + (" (a toy run supports no claim)" if self._toys(arm) else "")

    def _deviations(self, panels: list[Panel]) -> list[str]:
        elsewhere = (a for panel in panels for a in panel.attempts if not on_named_hardware(self.protocol, a))
        places = {
            describe_hardware(a.batch.environment) + (f" in {a.facts['precision']}" if "precision" in a.facts else "")
            for a in elsewhere
        }
        return [
            f"Run on {place}, where the protocol names {self.protocol['hardware']['name']}." for place in sorted(places)
        ]

    @cached_property
    def _code(self) -> Versions:
        return Versions(self.evidence)

    def _notes(self, written: Config, panels: list[Panel]) -> list[str]:
        notes = [f"The evidence is not whole: {loss}." for loss in self.evidence.losses]
        attempts = [attempt for panel in panels for attempt in panel.attempts]
        mixed = {panel.cell.name: names for panel in panels if (names := self._code.mixed(panel.attempts))}
        notes += [f"{cell} mixes versions of the code ({', '.join(names)})." for cell, names in mixed.items()]
        if not mixed and (names := self._code.mixed(attempts)):
            notes.append(f"Its arms ran on different versions of the code ({', '.join(names)}).")
        locked = {name for entry in self.lock.entries for name in entry.get("code", {})}
        if unlocked := sorted({name for a in {a.code_id: a for a in attempts}.values() for name in a.code} - locked):
            notes.append(f"Its units loaded code that the lock does not cover ({', '.join(unlocked)}).")
        if unrecorded(attempts):
            notes.append("Some results are of evidence format 1, which recorded neither their code nor their kernels.")
        if written["test"] in ("paired_t", "permutation"):
            seeds = sorted({a.unit.seed for a in attempts})
            split = [seed for seed in seeds if machine.mixed(a.machine for a in attempts if a.unit.seed == seed)]
            notes += [f"{len(split)} of {len(seeds)} pairs ran on two kinds of machine."] if split else []
        elif machine.mixed(attempt.machine for attempt in attempts):
            notes.append("Its units ran on several kinds of machine.")
        return notes


def _value(endpoint: Config, panel: Panel) -> float:
    if endpoint.get("over", "mean") == "mean":
        return fmean(_measure(attempt, endpoint) for attempt in panel.attempts)
    sign, by = -1 if endpoint.get("better") == "lower" else 1, {"metric": endpoint.get("select_by")}
    # Of seeds that tie, the lowest.
    best = max(panel.attempts, key=lambda a: (sign * _measure(a, by if by["metric"] else endpoint), -a.unit.seed))
    return _measure(best, endpoint)


def _measure(attempt: Attempt, endpoint: Config) -> float:
    """A metric, or with `file` the mean of a column that the unit wrote."""
    metric, file = endpoint["metric"], endpoint.get("file")
    try:
        value = (
            fmean(float(row[metric]) for row in attempt.rows(file) if row[metric]) if file else attempt.metrics[metric]
        )
    except (KeyError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise LackingError(f"{attempt.unit.name} has no {f'numbers in {file} for' if file else 'metric'} {metric}")
    return value
