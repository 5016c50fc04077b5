"""What a metric's name says: whether it sums up a curve, and in which direction it is better."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

from replab.launchers.model.errors import InputError, require

#: How each summary is written, for messages.
FORMS = {
    "last": "last(m) or last(m, 10)",
    "max": "max(m)",
    "min": "min(m)",
    "mean": "mean(m)",
    "at": "at(m, 5000) or at(m, max(other))",
    "steps_to": "steps_to(m, 200)",
}
LOSSES = {
    *("loss", "losses", "logloss", "error", "errors", "err", "mse", "rmse", "rmsle", "mae", "mape", "smape", "nll"),
    *("perplexity", "ppl", "bpc", "bpb", "wer", "cer", "regret", "fid", "ece", "brier", "crossentropy", "xent"),
}
#: Beside one of those, these turn it round, as in scikit-learn's neg_log_loss, or make it something else.
NO_LOSSES = {"neg", "negative", "reduction", "improvement", "gain", "drop", "win", "acc", "accuracy", "f1", "auc"}


@dataclass(frozen=True)
class CurveSummary:
    """One number from a run's curve of `name`, such as `last(loss, 10)`."""

    kind: str
    name: str
    #: The count of `last`, the step of `at`, or the threshold of `steps_to`.
    number: float = 1
    #: For `at`, in place of a step: the extreme of another curve.
    peak: "CurveSummary | None" = None
    #: The logged value that stands for the steps.
    over: str | None = None

    @property
    def names(self) -> list[str]:
        """The logged values that it needs."""
        names = [self.name, self.peak.name if self.peak else None, self.over]
        return list(dict.fromkeys(filter(None, names)))


@cache
def curve_summary(metric: str) -> CurveSummary | None:
    """None for the name of a plain metric. Raises InputError for a summary that is written wrongly."""
    call = re.fullmatch(rf"\s*({'|'.join(FORMS)})\s*\((.*)\)\s*", metric)
    if not call:
        return None
    kind, (name, *more) = call[1], _arguments(call[2])
    wrong = f"{metric} is no summary of a curve: write {FORMS[kind]}, and add over=NAME for other steps"
    over = re.fullmatch(r"over\s*=\s*(.+)", more[-1]) if more else None
    more = more[:-1] if over else more
    counts = {"last": (0, 1), "at": (1,), "steps_to": (1,)}.get(kind, (0,))
    require(name and len(more) in counts, wrong)
    summary = CurveSummary(kind, name, over=over[1] if over else None)
    if not more:
        return summary
    if kind == "at" and (peak := curve_summary(more[0])):
        require(peak.kind in ("max", "min") and not peak.over, wrong)
        return replace(summary, peak=peak)
    try:
        number = float(more[0])
    except ValueError:
        raise InputError(wrong) from None
    require(math.isfinite(number), wrong)
    require(kind != "last" or (number >= 1 and number.is_integer()), wrong)
    return replace(summary, number=number)


def is_summary(metric: str) -> bool:
    """A program may return a metric whose name only looks like one, such as `max(a, b)`."""
    try:
        return bool(curve_summary(metric))
    except InputError:
        return False


def words_in(name: str) -> list[str]:
    """In lower case and without numbers, as `val` and `acc` of `valAcc/5`."""
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", name).lower()
    return re.findall(r"f1|[a-z]+", re.sub(r"cross.entropy", "crossentropy", spaced))


def is_loss(name: str) -> bool:
    """Whether it is a usual name of a loss or an error, such as `val_loss`, `test/RMSE` or `top1Error`."""
    words = set(words_in(name))
    return bool(words & LOSSES) and not words & NO_LOSSES


def is_better_lower(metric: str, declared: Mapping[str, str]) -> bool:
    """By what is `declared` as "higher" or "lower" for it or for the curve that it sums up, or else by its name."""
    if metric in declared:
        return declared[metric] == "lower"
    if is_summary(metric) and (summary := curve_summary(metric)):
        return summary.kind == "steps_to" or is_better_lower(summary.name, declared)
    return is_loss(metric)


def _arguments(text: str) -> list[str]:
    """Split at the commas that stand outside any brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]
