"""What a study's evidence says about its metrics."""

from replab.launchers.evidence.store import Evidence
from replab.launchers.model.protocol import Rule


def main_metric(evidence: Evidence) -> str:
    """The one that the study names, or else its first claim's, or else the first that a unit returned."""
    named = [batch.plan.about.metric for batch in reversed(evidence.batches)]
    returned = [name for results in evidence.results.values() for name in results[0].metrics]
    candidates = [*named, *(rule.get("metric") for rule in _rules(evidence)), *returned]
    return next((name for name in candidates if name in returned), "")


def directions(evidence: Evidence) -> dict[str, str]:
    """`higher` or `lower`, for each metric of which the study or its protocol says what is better."""
    lower = (name for batch in evidence.batches for name in batch.plan.about.lower_is_better)
    ruled = {rule["metric"]: rule["better"] for rule in _rules(evidence) if {"metric", "better"} <= set(rule)}
    return ruled | dict.fromkeys(lower, "lower")


def _rules(evidence: Evidence) -> list[Rule]:
    protocol = evidence.lock.protocol if evidence.lock else {}
    return [*protocol.get("claims", []), *protocol.get("endpoints", {}).values()]
