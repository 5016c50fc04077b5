"""The protocol's one confirmatory decision."""

from dyck_exp.results.endpoints import PRIMARY, compare
from dyck_exp.results.pairs import REPLICATION, Comparison, counted, on_named_hardware
from replab.analysis.statistics import PairedTest
from replab.analysis.verdicts import Claim, Grade, Verdict

CRITICAL_T = 2.1447867
DISCOVERY_T = 2.247
ASSUMPTIONS = [
    "A reconstruction: the protocol's script could not be found, so this is not the original code.",
    "The task is membership, with negatives made by one swap or one flip.",
    "Width 32, 2 heads, feed-forward 80, no positional encoding.",
    "Weight decay 0.1, gradient clip 1, 100 warm-up steps then a cosine, and a 500-step curriculum.",
    "Of checkpoints tied on validation accuracy, the earliest is selected.",
    "Short Dyck words are few, so the ID validation set overlaps the training data.",
]


def decide(found: list[Comparison]) -> Claim:
    comparison = counted(found, REPLICATION)
    claim = Claim(
        claim="far_ood_exact_match",
        statement="p=.5 beats p=0 in far-OOD exact match (paired t; the reported t is the discovery cohort's).",
        claim_source="protocol",
        paper_version="locked 2026-07-21",
        reported=DISCOVERY_T,
        measured=None,
        verdict=Verdict.INCOMPLETE,
        grade=None,
        reason="the replication cohort (seeds 15 to 29) has not been run under the locked settings",
        assumptions=ASSUMPTIONS,
        code=decide,
    )
    if comparison is None:
        if any(other.grade is Grade.TOY for other in found):
            claim.grade, claim.reason = Grade.TOY, f"a toy run supports no claim, and {claim.reason}"
        return claim
    claim.grade, claim.attempts = comparison.grade, comparison.attempts
    elsewhere = {f"{a.facts['device']} in {a.facts['precision']}" for a in claim.attempts if not on_named_hardware(a)}
    claim.deviations = [f"Run on {device}, where the protocol names MPS in bfloat16." for device in sorted(elsewhere)]
    runs = {"cohort": REPLICATION, "hardware": comparison.hardware}
    claim.rows = [
        ("paired_tests.csv", {"role": "confirmatory"}),
        ("evaluations.csv", runs | {"checkpoint": "selected", "bucket": "far"}),
    ]
    if comparison.complete:
        test = compare(comparison.pairs.values(), PRIMARY)
        claim.measured, claim.verdict, claim.reason = test.t, Verdict.of(succeeds(test)), _explain(test)
    else:
        claim.reason = f"{len(comparison.pairs)} of 15 pairs exist. {comparison.gaps}"
        if comparison.settled:
            claim.reason += ". training_runs.csv gives each failure's cause; the other pairs are tested as exploratory"
    return claim


def succeeds(test: PairedTest) -> bool:
    return test.t is not None and test.mean_difference > 0 and test.t > CRITICAL_T


def _explain(test: PairedTest) -> str:
    means = f"p=.5 {test.mean_treated:.4f}, p=0 {test.mean_control:.4f}, mean difference {test.mean_difference:+.4f}"
    t = "all differences are equal, so t is undefined" if test.t is None else f"t = {test.t:.3f}"
    return f"{means}; {t}. Success needs a positive difference and t > {CRITICAL_T}."
