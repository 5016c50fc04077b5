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
from replab.analysis.statistics.examples import ExampleScores, variance_parts
from replab.analysis.statistics.means import Uncertainty, is_constant, over_folds, rounding_of
from replab.analysis.tables.measures import examples_text
from replab.launchers.model.protocol import Rule
from replab.launchers.registration.protocol import expressions_of

#: Keeps a difference of exactly the tolerance from failing by rounding. It is relative to the numbers compared.
SLACK = 1e-12
ONE_OBSERVATION = "is undefined: each arm has one value on all its seeds, so they are one observation"
OPERATORS: dict[type, Callable[..., float]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    ast.Div: lambda a, b: a / b if b else math.nan,
}

#: The value of each endpoint. That of a rule which is its own endpoint has the name "".
Endpoints = Mapping[str, float]
#: A row for each task, and a column for each seed.
ByTask = Sequence[Sequence[float]]
#: For each seed, the treated arm's scores minus the control's. It is empty for a metric without examples.
Examples = Sequence[ExampleScores]


@dataclass(frozen=True)
class Finding:
    holds: bool
    measured: float | str | None
    reason: str
    test: PairedTest | None = None
    #: Of a rule that fails, in a few words, such as "better than claimed".
    side: str = ""
    #: Of a two-sided test: whether the results lean the claim's way.
    favourable: bool = True


def evaluate(expression: str, values: Endpoints) -> float:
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


def within(rule: Rule, values: Endpoints) -> Finding:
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
    return Finding(holds, measured, reason, side=side)


def at_most(rule: Rule, values: Endpoints) -> Finding:
    """The measured value exceeds the claimed one by no more than the tolerance."""
    measured, limit = evaluate(str(rule.get("measure", "")), values), rule["value"] + rule["tolerance"]
    holds = measured <= limit + _slack(rule, values)
    reason = f"We measured {measured:.4g}, {'and' if holds else 'but'} the rule allows at most {limit:g}."
    return Finding(holds, measured, reason, side="" if holds else _side(measured, limit, "lower"))


def rounds_to(rule: Rule, values: Endpoints) -> Finding:
    """One of the ways to count rounds to the claimed whole number."""
    counts = [evaluate(expression, values) for expression in [*expressions_of(rule)] or [""]]
    nearest, claimed = min(counts, key=lambda count: abs(count - rule["value"])), rule["value"]
    holds = math.isfinite(nearest) and round(nearest) == claimed
    found = ", or by another way of counting ".join(f"{count:.5g}" for count in counts)
    reason = f"We counted {found}. The rule needs a count that rounds to {claimed:g}."
    return Finding(holds, nearest, reason, side="" if holds else _side(nearest, claimed))


def ordering(rule: Rule, values: Endpoints) -> Finding:
    """Each is greater than the next."""
    numbers = {expression: evaluate(expression, values) for expression in rule["order"]}
    holds = all(numbers[a] > numbers[b] for a, b in itertools.pairwise(rule["order"]))
    ranked = sorted(numbers, key=lambda name: -numbers[name])
    ours = f"{'and' if holds else 'but'} we found {', '.join(f'{n} ({numbers[n]:.6g})' for n in ranked)}"
    reason = f"From highest to lowest, the order has to be {', '.join(rule['order'])}, {ours}."
    return Finding(holds, " > ".join(ranked), reason, side="" if holds else "in another order")


def two_arms(
    rule: Rule, control: Sequence[float], treated: Sequence[float], level: float | None = None, examples: Examples = ()
) -> Finding:
    """The two-sided p is under the level, which is alpha unless it is corrected, and the better arm is the treated."""
    if rule["test"] == "permutation":
        test = statistics.permutation_test(control, treated, paired=True)
    elif rule["test"] == "welch_t":
        test = statistics.welch_test(control, treated)
    else:
        test = statistics.paired_test(control, treated, _uncertainty(rule, control, treated, examples))
    if unused := not examples and _ignore_the_seed(control, treated):
        test = replace(test, p_value=None)
    difference, level = test.mean_difference, level or rule["alpha"]
    better, significant = difference * _sign(rule) > 0, test.p_value is not None and test.p_value < level
    shown = test.t if rule.get("shown") == "t" else difference
    if significant:
        found = (
            f"did {'better' if better else 'worse'} than {rule['control']} in {_subject(rule)}, with a mean of "
            f"{test.mean_treated:.4g} against {test.mean_control:.4g}"
        )
    else:
        found = _means(rule, test)
    if test.p_value is None:
        surety = ONE_OBSERVATION if unused else "is undefined without any spread"
    else:
        surety = "gives " + ("" if test.t is None else f"t = {test.t:.3f} and ") + f"p = {test.p_value:.3g}"
    reason = (
        f"Over {_sample(rule, test.n, examples)}, {rule['treated']} {found}. The test of that difference "
        f"({difference:+.4g}) {surety}. The rule needs the {rule['better']} mean, with p under {level:.4g}."
    )
    if better and significant:
        return Finding(True, shown, reason, test)
    if "reported" in rule and shown is not None:
        return Finding(False, shown, reason, test, _side(shown, rule["reported"], rule["better"]), better)
    return Finding(False, shown, reason, test, _not_better(rule, significant), better)


def by_margin(
    rule: Rule, control: Sequence[float], treated: Sequence[float], level: float | None = None, examples: Examples = ()
) -> Finding:
    """The one-sided paired test rejects "worse by the margin". For `equivalent`, so does that of "better by it"."""
    margin, level = rule["margin"], level or rule["alpha"]
    uncertainty = _uncertainty(rule, control, treated, examples)
    test, differences = statistics.paired_test(control, treated, uncertainty), np.subtract(treated, control)
    if rule["test"] == "equivalent":
        wanted, room, p_of = f"within {margin:g} of", margin - abs(test.mean_difference), margins.p_equivalent
    else:
        wanted, room = f"less than {margin:g} worse than", margin + test.mean_difference * _sign(rule)
        differences, p_of = differences * _sign(rule), margins.p_not_worse
    if not examples and _ignore_the_seed(control, treated):
        p, surety = None, ONE_OBSERVATION
    elif math.isnan(uncertainty.variance) if uncertainty else test.n < 2:
        p, surety = None, "is undefined"
    else:
        p = float(p_of(differences, margin, rounding_of(control, treated), uncertainty))
        surety = f"gives p = {p:.3g}"
    if uncertainty:
        t = room / math.sqrt(uncertainty.variance) if test.t is not None else None
    else:
        t = room / test.sd_difference * math.sqrt(test.n) if test.sd_difference else None
    reason = (
        f"Over {_sample(rule, test.n, examples)}, {rule['treated']} {_means(rule, test)}. The test that it is "
        f"{wanted} that {surety}. The rule needs p under {level:.4g}."
    )
    holds = p is not None and p < level
    side = "" if holds else "not shown to be inside the margin" if room > 0 else "not inside the margin"
    shown = t if rule.get("shown") == "t" else test.mean_difference
    return Finding(holds, shown, reason, replace(test, p_value=p, t=t), side)


def improvement(rule: Rule, control: ByTask, treated: ByTask, level: float | None = None) -> Finding:
    """A treated result beats a control result more often than not, by the two-sided permutation test over seeds."""
    chance, p = statistics.improvement_test(*(np.multiply(arm, _sign(rule)).tolist() for arm in (control, treated)))
    better, level, n = chance > 0.5, level or rule["alpha"], len(control[0])
    unused = _ignore_the_seed(*control, *treated)
    reason = (
        f"Over {len(control)} tasks and {n} seeds, a run of {rule['treated']} has a {rule['better']} {rule['metric']} "
        f"than a run of {rule['control']} with probability {chance:.4g}. The test against one half "
        f"{ONE_OBSERVATION if unused else f'gives p = {p:.3g}'}. "
        f"The rule needs a probability above one half, with p under {level:.4g}."
    )
    # Means over tasks with different scales have no meaning, so each arm is scored by its chance to win.
    test = PairedTest(n, 1 - chance, chance, 2 * chance - 1, p_value=None if unused else p)
    significant = p < level and not unused
    holds = better and significant
    return Finding(holds, chance, reason, test, "" if holds else _not_better(rule, significant), better)


def _ignore_the_seed(*arms: Sequence[float]) -> bool:
    return all(len(results) > 1 and is_constant(results) for results in arms)


def _uncertainty(
    rule: Rule, control: Sequence[float], treated: Sequence[float], examples: Examples
) -> Uncertainty | None:
    """None where the pairs are independent."""
    if examples:
        return variance_parts(examples).total
    return over_folds(np.subtract(treated, control), rule["folds"]) if "folds" in rule else None


def _sample(rule: Rule, seeds: int, examples: Examples) -> str:
    if examples:
        return f"{seeds} seed{'s' * (seeds > 1)} and {examples_text(examples)}"
    return f"{seeds} folds of {rule['folds']}-fold cross-validation" if "folds" in rule else f"{seeds} seeds"


def _means(rule: Rule, test: PairedTest) -> str:
    return (
        f"had a mean of {test.mean_treated:.4g} in {_subject(rule)}, against {test.mean_control:.4g} for "
        f"{rule['control']}"
    )


def _not_better(rule: Rule, significant: bool) -> str:
    return f"{rule['treated']} {'did worse' if significant else 'was not shown to be better'}"


def _sign(rule: Rule) -> int:
    return 1 if rule["better"] == "higher" else -1


def _subject(rule: Rule) -> str:
    return f"{rule['metric']} on {rule['task']}" if "task" in rule else rule["metric"]


def _side(measured: float, claimed: float, better: str | None = None) -> str:
    way = "higher" if measured > claimed else "lower"
    word = "better" if way == better else "worse" if better else way
    return "undefined" if math.isnan(measured) else f"{word} than claimed"


def _slack(rule: Rule, values: Endpoints) -> float:
    return SLACK * max(map(abs, [rule["value"], *values.values()]))


ON_ENDPOINTS = {rule.__name__: rule for rule in (within, at_most, rounds_to, ordering)}
ON_ARMS: dict[str, Callable[..., Finding]] = {"paired_t": two_arms, "welch_t": two_arms, "permutation": two_arms}
ON_ARMS |= {"equivalent": by_margin, "not_worse": by_margin, "improvement": improvement}
