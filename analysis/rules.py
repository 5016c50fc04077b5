"""The tests that a protocol can name, as pure functions of a rule and its numbers."""

import ast
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from replab.analysis import statistics
from replab.analysis.statistics import PairedTest
from replab.launchers.protocol import expressions_of
from replab.launchers.units import Config

#: Keeps a difference of exactly the tolerance from failing by rounding. It is relative to the numbers compared.
SLACK = 1e-12
OPERATORS: dict[type, Callable[..., float]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    ast.Div: lambda a, b: a / b if b else math.nan,
}

#: The value of each endpoint. That of a rule which is its own endpoint has the name "".
Values = Mapping[str, float]


@dataclass(frozen=True)
class Outcome:
    holds: bool
    measured: float | str | None
    reason: str
    test: PairedTest | None = None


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


def within(rule: Config, values: Values) -> Outcome:
    """The measured value is no further than the tolerance from the claimed one."""
    measured, claimed = evaluate(rule.get("measure", ""), values), rule["value"]
    miss = evaluate(rule["miss"], {**values, "value": claimed}) if "miss" in rule else measured - claimed
    holds = abs(miss) <= rule["tolerance"] + _slack(rule, values)
    above = measured > claimed
    side = f"{'above' if above else 'below'} the claimed {claimed:g}"
    if "better" in rule and not holds:
        side += f", and so {'better' if above == (rule['better'] == 'higher') else 'worse'} than claimed"
    gap = f"{rule['miss']} is {miss:+.4g}" if "miss" in rule else f"The gap is {abs(miss):.4g}"
    subject = rule.get("measure") or f"the {rule.get('over', 'mean')} {rule['metric']} of {rule['arm']}"
    lead = f"We measured {measured:.6g} for {subject}, {'as claimed' if measured == claimed else side}."
    return Outcome(holds, measured, f"{lead} {gap}, {'within' if holds else 'outside'} ±{rule['tolerance']:g}.")


def at_most(rule: Config, values: Values) -> Outcome:
    """The measured value exceeds the claimed one by no more than the tolerance."""
    measured, limit = evaluate(rule.get("measure", ""), values), rule["value"] + rule["tolerance"]
    holds = measured <= limit + _slack(rule, values)
    return Outcome(holds, measured, f"We measured {measured:.4g}, and the rule allows at most {limit:g}.")


def rounds_to(rule: Config, values: Values) -> Outcome:
    """One of the ways to count rounds to the claimed whole number."""
    counts = {expression: evaluate(expression, values) for expression in [*expressions_of(rule)] or [""]}
    nearest = min(counts.values(), key=lambda count: abs(count - rule["value"]))
    found = ", or ".join(f"{count:.5g}" + (f" as {how}" if how else "") for how, count in counts.items())
    holds = math.isfinite(nearest) and round(nearest) == rule["value"]
    return Outcome(holds, nearest, f"A count has to round to {rule['value']:g}, and ours is {found}.")


def ordering(rule: Config, values: Values) -> Outcome:
    """Each is greater than the next."""
    numbers = {expression: evaluate(expression, values) for expression in rule["order"]}
    holds = all(numbers[a] > numbers[b] for a, b in itertools.pairwise(rule["order"]))
    found = " > ".join(sorted(numbers, key=lambda name: -numbers[name]))
    return Outcome(holds, found, f"The order {' > '.join(rule['order'])} {'holds' if holds else 'does not hold'}.")


def two_arms(rule: Config, control: Sequence[float], treated: Sequence[float]) -> Outcome:
    """The two-sided p is under alpha, and the difference is on the better side."""
    if rule["test"] == "permutation":
        test = statistics.permutation_test(control, treated, paired=True)
    else:
        test = (statistics.paired_test if rule["test"] == "paired_t" else statistics.welch_test)(control, treated)
    difference = test.mean_difference
    better = difference > 0 if rule["better"] == "higher" else difference < 0
    holds = better and test.p_value is not None and test.p_value < rule["alpha"]
    means = f"{test.mean_treated:.4g} for {rule['treated']} and {test.mean_control:.4g} for {rule['control']}"
    side = "" if not difference else f", on the {'better' if better else 'worse'} side"
    t = "" if test.t is None else f"t = {test.t:.3f}, "
    surety = "the test is undefined without any spread" if test.p_value is None else f"{t}p = {test.p_value:.3g}"
    reason = (
        f"Over {test.n} seeds the mean {rule['metric']} is {means}: a difference of {difference:+.4g}{side} "
        f"({surety}). The rule needs the {rule['better']} mean, with p under {rule['alpha']:g}."
    )
    return Outcome(holds, test.t if rule.get("shown") == "t" else difference, reason, test)


def _slack(rule: Config, values: Values) -> float:
    return SLACK * max(map(abs, [rule["value"], *values.values()]))


ON_ENDPOINTS = {rule.__name__: rule for rule in (within, at_most, rounds_to, ordering)}
