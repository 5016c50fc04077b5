"""What a study's evidence says about its metrics."""

from collections.abc import Sequence

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.metric_names import is_better_lower, is_summary
from replab.launchers.model.protocol import Protocol, Rule


def main_metric(evidence: Evidence) -> str:
    """The one that the study names, or else its first claim's, or else the first that a unit returned.

    It may be the summary of a curve.
    """
    returned = dict.fromkeys(name for results in evidence.results.values() for name in results[0].metrics)
    candidates = [evidence.about.metric, *(rule.get("metric") for rule in _rules(_protocol(evidence))), *returned]
    usable = (name for name in filter(None, candidates) if name in returned or is_summary(name))
    return next(usable, "") if evidence.results else ""


def directions(evidence: Evidence) -> dict[str, str]:
    """`higher` or `lower`, for each metric of which the study or its protocol says what is better."""
    return _ruled(_protocol(evidence)) | dict.fromkeys(evidence.about.lower_is_better, "lower")


def better_lower(evidence: Evidence, metric: str) -> bool:
    return is_better_lower(metric, directions(evidence))


def locked_directions(protocol: Protocol, attempts: Sequence[Attempt]) -> dict[str, str]:
    """The directions as they were when the first of these attempts ran, so that no later launch changes a verdict."""
    first = min(attempts, key=lambda attempt: attempt.started, default=None)
    return _ruled(protocol) | dict.fromkeys(first.batch.plan.about.lower_is_better if first else (), "lower")


def _ruled(protocol: Protocol) -> dict[str, str]:
    return {rule["metric"]: rule["better"] for rule in _rules(protocol) if {"metric", "better"} <= set(rule)}


def _protocol(evidence: Evidence) -> Protocol:
    return evidence.lock.protocol if evidence.lock else {}


def _rules(protocol: Protocol) -> list[Rule]:
    return [*protocol.get("claims", []), *protocol.get("endpoints", {}).values()]
