"""Which logged values come first, which have to be finite, and which a repetition need not give again."""

from collections.abc import Iterable, Iterator

from replab.launchers.evidence.plan import Plan
from replab.launchers.model.metric_names import curve_summary, is_loss, words_in
from replab.launchers.model.protocol import Rule

TIMING_WORDS = {
    *("time", "timing", "timer", "sps", "fps", "mfu", "throughput", "speed", "latency", "runtime", "walltime"),
    *("duration", "elapsed", "eta", "seconds", "second", "secs", "sec", "ms", "memory", "mem", "system"),
}
SCORE_WORDS = {"return", "reward", "rew", "score", "acc", "accuracy", "auc", "auroc", "f1", "success"}
HELD_OUT_WORDS = {"val", "valid", "validation", "eval", "test", "dev"}


def by_interest(names: Iterable[str]) -> list[str]:
    """Scores come before losses, held-out ones first, and timings last. The first is shown unless one is named."""

    def place(name: str) -> tuple[bool, ...]:
        words = set(words_in(name))
        is_score = not SCORE_WORDS.isdisjoint(words)
        is_result = is_score or is_loss(name)
        return is_timing(name), not is_result, HELD_OUT_WORDS.isdisjoint(words), not is_score

    return sorted(names, key=place)


def is_timing(name: str) -> bool:
    """Whether it is a usual name for a measure of speed or of the machine's load, such as `charts/SPS`."""
    words = words_in(name)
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
