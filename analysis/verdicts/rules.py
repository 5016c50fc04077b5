"""The tests that a protocol can name, as pure functions of a rule and its numbers."""

import ast
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from replab.analysis import statistics
from replab.analysis.statistics import PairedTest, margins
from replab.launchers.model.protocol import Rule
from replab.launchers.registration.protocol import expressions_of

#: Keeps a difference of exactly the tolerance from failing by rounding. It is relative to the numbers compared.
SLACK = 1e-12
OPERATORS: dict[type, Callable[..., float]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    ast.Div: lambda a, b: a / b if b else math.nan,
}

#: The value of each endpoint. That of a rule which is its own endpoint has the name "".
Values = Mapping[str, float]
#: A row for each task, and a column for each seed.
ByTask = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Outcome:
    holds: bool
    measured: float | str | None
    reason: str
    test: PairedTest | None = None
    #: Of a rule that fails, in a few words, such as "better than claimed".
    side: str = ""
    #: Of a two-sided test: whether the results lean the claim's way.
    favourable: bool = True


def evaluate(expression: str, values: Values) -> float:
    def value(node: Any) -> float:
        match node:
            case ast.BinOp(left, op, right):
                return OPERATORS[type(op)](value(left), value(right))
            case ast.UnaryOp(_, operand):
                return -value(operand)
            case ast.Name(name):
                return values[name]
        return float(node.value)

    return value(ast.parse(expression, mode="eval").body) if expression else values[""]


def within(rule: Rule, values: Values) -> Outcome:
    """The measured value is no further than the tolerance from the claimed one."""
    measured, claimed = evaluate(str(rule.get("measure", "")), values), rule["value"]
    miss = evaluate(rule["miss"], {**values, "value": claimed}) if "miss" in rule else measured - claimed
    holds = abs(miss) <= rule["tolerance"] + _slack(rule, values)
    side = "" if holds else _side(measured, claimed, rule.get("better"))
    subject = rule.get("measure") or f"the {rule.get('over', 'mean')} {rule['metric']} of {rule['arm']}"
    lead = "We measured" if {"statement", "measure"} <= set(rule) else f"For {subject} we measured"
    gap = "On the scale that the rule uses, the gap" if "miss" in rule else "The gap"
    reason = (
        f"{lead} {measured:.6g}, where {claimed:g} is claimed{side and f', so ours is {side}'}. "
        f"{gap} is {abs(miss):.4g}, which is {'within' if holds else 'outside'} the tolerance of {rule['tolerance']:g}."
    )
    return Outcome(holds, measured, reason, side=side)


def at_most(rule: Rule, values: Values) -> Outcome:
    """The measured value exceeds the claimed one by no more than the tolerance."""
    measured, limit = evaluate(str(rule.get("measure", "")), values), rule["value"] + rule["tolerance"]
    holds = measured <= limit + _slack(rule, values)
    reason = f"We measured {measured:.4g}, {'and' if holds else 'but'} the rule allows at most {limit:g}."
    return Outcome(holds, measured, reason, side="" if holds else _side(measured, limit, "lower"))


def rounds_to(rule: Rule, values: Values) -> Outcome:
    """One of the ways to count rounds to the claimed whole number."""
    counts = [evaluate(expression, values) for expression in [*expressions_of(rule)] or [""]]
    nearest, claimed = min(counts, key=lambda count: abs(count - rule["value"])), rule["value"]
    holds = math.isfinite(nearest) and round(nearest) == claimed
    found = ", or by another way of counting ".join(f"{count:.5g}" for count in counts)
    reason = f"We counted {found}. The rule needs a count that rounds to {claimed:g}."
    return Outcome(holds, nearest, reason, side="" if holds else _side(nearest, claimed))


def ordering(rule: Rule, values: Values) -> Outcome:
    """Each is greater than the next."""
    numbers = {expression: evaluate(expression, values) for expression in rule["order"]}
    holds = all(numbers[a] > numbers[b] for a, b in itertools.pairwise(rule["order"]))
    ranked = sorted(numbers, key=lambda name: -numbers[name])
    ours = f"{'and' if holds else 'but'} we found {', '.join(f'{n} ({numbers[n]:.6g})' for n in ranked)}"
    reason = f"From highest to lowest, the order has to be {', '.join(rule['order'])}, {ours}."
    return Outcome(holds, " > ".join(ranked), reason, side="" if holds else "in another order")


def two_arms(rule: Rule, control: Sequence[float], treated: Sequence[float], level: float | None = None) -> Outcome:
    """The two-sided p is under the level, which is alpha unless it is corrected, and the better arm is the treated."""
    if rule["test"] == "permutation":
        test = statistics.permutation_test(control, treated, paired=True)
    else:
        test = (statistics.paired_test if rule["test"] == "paired_t" else statistics.welch_test)(control, treated)
    difference, level = test.mean_difference, level or rule["alpha"]
    better = difference * _sign(rule) > 0
    holds = better and test.p_value is not None and test.p_value < level
    shown = test.t if rule.get("shown") == "t" else difference
    side = f"{rule['treated']} did {'better' if better else 'worse' if difference else 'no better'}"
    t = "" if test.t is None else f"t = {test.t:.3f} and "
    surety = "is undefined without any spread" if test.p_value is None else f"gives {t}p = {test.p_value:.3g}"
    reason = (
        f"Over {test.n} seeds, {side} than {rule['control']} in {_subject(rule)}, with a mean of "
        f"{test.mean_treated:.4g} against {test.mean_control:.4g}. The test of that difference ({difference:+.4g}) "
        f"{surety}. The rule needs the {rule['better']} mean, with p under {level:.4g}."
    )
    side += ", but not surely enough" * better
    side = _side(shown, rule["reported"], rule["better"]) if "reported" in rule and shown is not None else side
    return Outcome(holds, shown, reason, test, "" if holds else side, better)


def by_margin(rule: Rule, control: Sequence[float], treated: Sequence[float], level: float | None = None) -> Outcome:
    """The one-sided paired test rejects "worse by the margin". For `equivalent`, so does that of "better by it"."""
    test, margin, level = statistics.paired_test(control, treated), rule["margin"], level or rule["alpha"]
    differences, rounding = np.subtract(treated, control), statistics.NO_SPREAD * np.abs([control, treated]).max()
    if rule["test"] == "equivalent":
        wanted, room = f"within {margin:g} of", margin - abs(test.mean_difference)
        p = float(margins.p_equivalent(differences, margin, rounding)) if test.n > 1 else None
    else:
        wanted, room = f"less than {margin:g} worse than", margin + test.mean_difference * _sign(rule)
        p = float(margins.p_not_worse(differences * _sign(rule), margin, rounding)) if test.n > 1 else None
    test = replace(test, p_value=p, t=room / test.sd_difference * math.sqrt(test.n) if test.sd_difference else None)
    holds = p is not None and p < level
    reason = (
        f"Over {test.n} seeds, {rule['treated']} had a mean of {test.mean_treated:.4g} in {_subject(rule)}, against "
        f"{test.mean_control:.4g} for {rule['control']}. The test that it is {wanted} that "
        f"{'is undefined' if p is None else f'gives p = {p:.3g}'}. The rule needs p under {level:.4g}."
    )
    side = "inside the margin, but not surely enough" if room > 0 else "not inside the margin"
    return Outcome(
        holds, test.t if rule.get("shown") == "t" else test.mean_difference, reason, test, side * (not holds)
    )


def improvement(rule: Rule, control: ByTask, treated: ByTask, level: float | None = None) -> Outcome:
    """A treated result beats a control result more often than not, by the two-sided permutation test over seeds."""
    chance, p = statistics.improvement_test(*(np.multiply(arm, _sign(rule)).tolist() for arm in (control, treated)))
    better, level, n = chance > 0.5, level or rule["alpha"], len(control[0])
    reason = (
        f"Over {len(control)} tasks and {n} seeds, a run of {rule['treated']} has a {rule['better']} {rule['metric']} "
        f"than a run of {rule['control']} with probability {chance:.4g}. The test against one half gives p = {p:.3g}. "
        f"The rule needs a probability above one half, with p under {level:.4g}."
    )
    # Means over tasks with different scales have no meaning, so each arm is scored by its chance to win.
    test, holds = PairedTest(n, 1 - chance, chance, 2 * chance - 1, p_value=p), better and p < level
    side = f"{rule['treated']} did {'better, but not surely enough' if better else 'no better'}"
    return Outcome(holds, chance, reason, test, "" if holds else side, better)


def _sign(rule: Rule) -> int:
    return 1 if rule["better"] == "higher" else -1


def _subject(rule: Rule) -> str:
    return f"{rule['metric']} on {rule['task']}" if "task" in rule else rule["metric"]


def _side(measured: float, claimed: float, better: str | None = None) -> str:
    way = "higher" if measured > claimed else "lower"
    word = "better" if way == better else "worse" if better else way
    return "undefined" if math.isnan(measured) else f"{word} than claimed"


def _slack(rule: Rule, values: Values) -> float:
    return SLACK * max(map(abs, [rule["value"], *values.values()]))


ON_ENDPOINTS = {rule.__name__: rule for rule in (within, at_most, rounds_to, ordering)}
ON_ARMS: dict[str, Callable[..., Outcome]] = {"paired_t": two_arms, "welch_t": two_arms, "permutation": two_arms}
ON_ARMS |= {"equivalent": by_margin, "not_worse": by_margin, "improvement": improvement}
