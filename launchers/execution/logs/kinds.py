"""Which logged values have to be finite, and which a repetition need not give again."""

import re
from collections.abc import Iterable, Iterator

from replab.launchers.evidence.plan import Plan
from replab.launchers.model.metric_names import curve_summary
from replab.launchers.model.protocol import Rule

TIMING_WORDS = {
    *("time", "timing", "timer", "sps", "fps", "mfu", "throughput", "speed", "latency", "runtime", "walltime"),
    *("duration", "elapsed", "eta", "seconds", "second", "secs", "sec", "ms", "memory", "mem", "system"),
}


def is_timing(name: str) -> bool:
    """Whether it is a usual name for a measure of speed or of the machine's load, such as `charts/SPS`."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if name.startswith("DeviceStatsMonitor") or words[-2:] == ["per", "s"] or name.endswith("/s"):
        return True
    return not TIMING_WORDS.isdisjoint(words)


def relied_on(plan: Plan) -> set[str]:
    """The main metric and those that the protocol names, with the curves that summaries among them need."""
    protocol = plan.lock[-1].get("protocol", {}) if plan.lock else {}
    metrics = {plan.about.metric, *_metrics_of([*protocol.get("claims", []), *protocol.get("endpoints", {}).values()])}
    if "tuning" in protocol:
        metrics.add(protocol["tuning"]["metric"])
    summaries = filter(None, map(curve_summary, metrics))
    return metrics | {name for summary in summaries for name in summary.names}


def _metrics_of(rules: Iterable[Rule]) -> Iterator[str]:
    for rule in rules:
        yield rule.get("metric", "")
        yield from _metrics_of(rule.get("also", []))
