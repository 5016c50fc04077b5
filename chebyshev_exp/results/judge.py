"""What every Chebyshev verdict has in common: coverage, grade, assumptions and the way back to the rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from chebyshev_exp.methods import TRAINED, ZOO
from chebyshev_exp.results.findings import Claimed, Findings, Key, on_named_hardware
from chebyshev_exp.results.summary import primary_panel
from replab.analysis.verdicts import Claim, Grade, Verdict, grade_of
from replab.launchers.environment import describe_hardware

ASSUMPTIONS = {
    "ch_ars": ["Initial coefficients are uniform in ±0.001, from Python's generator. This was inferred."],
    "ch_ppo": [
        "Mean and value start as for ARS, and log σ as the constant 0.25. The result depends heavily on that constant.",
        "Stable-Baselines3's defaults apply where the spec is silent.",
    ],
    "ch_reinforce": [
        "The authors' runs were unseeded; we use the seeds 0, 123, …, 2337.",
        "Every policy's 50 selection episodes start from the same seeded draws.",
    ],
    "least_effort": ["The spec sets no threshold for the theorem, so its tolerance of 0.05 in return is applied."],
}


class Outcome(NamedTuple):
    holds: bool
    reason: str


def judge(
    findings: Findings,
    name: str,
    statement: str,
    claimed: Claimed,
    measured: float | str | None,
    needs: Sequence[Key],
    rule: Callable[[], Outcome],
) -> Claim:
    """`rule` is called only once every panel in `needs` is complete."""
    counted = [findings.counted[key] for key in needs if key in findings.counted]
    toys = [findings.toys[key] for key in needs if key in findings.toys and key not in findings.counted]
    gaps = [gap for key in needs if (gap := _gap(findings, key))]
    holds, reason = (False, "; ".join(gaps)) if gaps else rule()
    grade = grade_of([*counted, *toys], on_named_hardware)
    attempts = [attempt for panel in counted for attempt in panel.attempts]
    elsewhere = sorted({describe_hardware(a.batch.environment) for a in attempts if not on_named_hardware(a)})
    deviations = [f"Run on {hardware}, where the spec names a Hugging Face T4 job." for hardware in elsewhere]
    if any(panel.cell.labels["engine"] == "fast" for panel in counted):
        deviations.append("Run on the compiled engine, which is tested against Gymnasium and Stable-Baselines3.")
    rows: list[tuple[str, dict[str, object]]] = []
    for panel in counted:
        labels = dict[str, object](panel.cell.labels)
        rows.append(("summary.csv", labels | {"panel": primary_panel(panel.cell.labels["env"])}))
        rows += [("training_runs.csv", labels | {"exploratory": False})] if labels["method"] in TRAINED else []
    return Claim(
        name,
        statement,
        claimed.source,
        claimed.version,
        claimed.value,
        measured,
        Verdict.INCOMPLETE if gaps else Verdict.of(holds),
        Grade.LOCAL if gaps and grade is Grade.FULL else grade,
        reason,
        list(dict.fromkeys(assumption for _, method in needs for assumption in ASSUMPTIONS.get(method, []))),
        deviations,
        rule,
        rows,
        attempts,
    )


def unverified(name: str, statement: str, reason: str, measured: str | None = None) -> Claim:
    return Claim(name, statement, "paper", "v4", None, measured, Verdict.UNVERIFIED, None, reason)


def _gap(findings: Findings, key: Key) -> str:
    env, method = key
    if key in findings.counted and (method not in ZOO or findings.counted[key].attempts):
        return findings.counted[key].gaps
    toy = " (a toy run supports no claim)" if key in findings.toys else ""
    advice = " (its checkpoint is downloaded, or read from baselines.dir)" if method in ZOO else ""
    return f"{method} on {env} has no result under the protocol{toy or advice}"
