"""Reads and checks a protocol file: the seeds, the arms and the claims, each with its whole rule."""

import ast
import itertools
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

import yaml

from replab.launchers.evidence.lock import digest, standing_of
from replab.launchers.model.config import Config, flatten
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.metric_names import curve_summary
from replab.launchers.model.protocol import (
    COHORT,
    TUNING,
    Hardware,
    Number,
    Protocol,
    Rule,
    Tuning,
    arms_on_tasks,
    tasks_of,
)
from replab.launchers.model.units import EXPLORATORY, Standing

MOST_LOOKS = 20
ENDPOINT = ({"metric", "arm"}, {"over", "better", "select_by", "file", "cohort", "task"})
TWO_ARMS = ({"metric", "treated", "control", "better", "alpha"}, {"cohort", "task", "shown", "reported"})
#: For each test, the keys that it needs and those that it may have. In place of `measure`, an endpoint's own keys do.
TESTS = {
    "paired_t": (TWO_ARMS[0], TWO_ARMS[1] | {"folds"}),
    "welch_t": TWO_ARMS,
    "permutation": TWO_ARMS,
    "equivalent": (TWO_ARMS[0] - {"better"} | {"margin"}, TWO_ARMS[1] | {"folds"}),
    "not_worse": (TWO_ARMS[0] | {"margin"}, TWO_ARMS[1] | {"folds"}),
    "improvement": (TWO_ARMS[0], {"cohort", "reported"}),
    "within": ({"measure", "value", "tolerance"}, {"miss", "better"}),
    "at_most": ({"measure", "value", "tolerance"}, set()),
    "rounds_to": ({"measure", "value"}, set()),
    "ordering": ({"order"}, set()),
    "unverified": ({"reason"}, {"measure"}),
}
ONE_SIDED = ("equivalent", "not_worse")
#: The tests that can count examples as well as seeds.
OVER_EXAMPLES = ("paired_t", "not_worse", "equivalent")
DESCRIPTIVE = {"statement", "group", "claim_source", "paper_version", "assumptions", "superseded"}
ARITHMETIC = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.Name, ast.Load)
KINDS = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "keys and values"}


class _Loader(yaml.SafeLoader):
    """YAML as Hydra reads it: 1e-3 is a number, a date is text, and a repeated key is an error."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value if key.tag == "tag:yaml.org,2002:str"]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"found the duplicate key {repeated[0]}, from line {node.start_mark.line + 1} on")
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d[\d_]*\.?[\d_]*[eE][-+]?\d+$"), None)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_protocol(path: Path) -> Protocol:
    try:
        protocol = yaml.load(path.read_bytes(), _Loader)
        protocol = json.loads(json.dumps(protocol, allow_nan=False))
        _check(protocol)
    except FileNotFoundError:
        raise InputError(f"there is no protocol: write one as {path}") from None
    except (ValueError, TypeError, yaml.YAMLError, InputError) as error:
        raise InputError(f"{path}: {error}") from error
    return protocol


def cohorts_of(protocol: Protocol) -> dict[str, Any]:
    """For each cohort, its seeds as the protocol writes them."""
    return protocol["seeds"] if isinstance(protocol["seeds"], dict) else {COHORT: protocol["seeds"]}


def cohort_of(protocol: Protocol, rule: Rule) -> str:
    return rule.get("cohort", next(iter(cohorts_of(protocol))))


def rules_of(claim: Rule) -> list[Rule]:
    """All of them have to hold. The first gives the claim its measured value."""
    return [claim, *claim.get("also", [])]


def tests_of(protocol: Protocol) -> list[Rule]:
    """The rules that have a p."""
    return [rule for claim in protocol["claims"] for rule in rules_of(claim) if "alpha" in rule]


def sharing_note(protocol: Protocol) -> str:
    if (count := len(tests_of(protocol))) < 2 or "correction" in protocol:
        return ""
    return (
        f"The protocol has {count} tests and no correction, so each uses the whole of its alpha, and the chance that "
        "some test rejects falsely is higher than that."
    )


def unfit_for_examples(rule: Rule) -> str:
    """Why this test of two arms cannot decide a metric that has examples. It is empty if it can."""
    if rule["test"] not in OVER_EXAMPLES:
        return (
            f"{rule['metric']} has examples, and {rule['test']} would count only the seeds: "
            f"use {', '.join(OVER_EXAMPLES[:-1])} or {OVER_EXAMPLES[-1]}"
        )
    return f"{rule['metric']} has examples, which its test counts in place of folds: remove folds" * ("folds" in rule)


def require_fit_for_examples(protocol: Protocol, metrics: Collection[str]) -> None:
    """Refuses a test that cannot decide one of these metrics, which are known to have examples."""
    for rule in tests_of(protocol):
        if rule["metric"] in metrics and (unfit := unfit_for_examples(rule)):
            raise InputError(f"in {rule.get('name', 'a further rule')}, {unfit}")


def expressions_of(rule: Rule) -> Iterator[str]:
    for written in (rule.get("measure", []), rule.get("miss", []), rule.get("order", [])):
        yield from [written] if isinstance(written, str) else written


def endpoints_of(protocol: Protocol, rule: Rule) -> dict[str, Rule]:
    """The endpoints that a rule uses. A rule that is its own endpoint has the name ""."""
    names = [name for expression in expressions_of(rule) for name in names_in(expression) if name != "value"]
    return ({"": rule} if "arm" in rule else {}) | {name: protocol["endpoints"][name] for name in names}


def metrics_needed(protocol: Protocol) -> dict[str, set[str]]:
    """The metrics that each arm must return on each task."""
    needed = {name: set[str]() for name in arms_on_tasks(protocol)}
    rules = [rule for claim in protocol["claims"] for rule in rules_of(claim)]
    endpoints = [endpoint for rule in rules for endpoint in endpoints_of(protocol, rule).values()]
    for name, (arm, task) in arms_on_tasks(protocol).items():
        for rule in (*tests_of(protocol), *endpoints):
            if arm in map(rule.get, ("arm", "treated", "control")) and str(rule.get("task", task)) == str(task):
                needed[name] |= {rule.get("select_by", ""), "" if "file" in rule else rule["metric"]} - {""}
        if "tuning" in protocol and arm in protocol["tuning"]["spaces"]:
            needed[name].add(protocol["tuning"]["metric"])
    return needed


def names_in(expression: str) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(expression, mode="eval")))
    except (SyntaxError, TypeError):
        nodes = []
    numbers = [node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, Number)]
    valid = nodes and all(isinstance(node, ARITHMETIC) or node in numbers for node in nodes)
    require(valid, f"{expression!r} is not arithmetic (+ - * /) on endpoints and numbers")
    return [node.id for node in sorted((n for n in nodes if isinstance(n, ast.Name)), key=lambda n: n.col_offset)]


def _check(protocol: Protocol) -> None:
    _check_keys("the protocol", protocol, Protocol, {"seeds", "arms", "claims"}, Protocol.__optional_keys__)
    require(protocol["arms"] and protocol["claims"], "it needs an arm and a claim")
    require(EXPLORATORY not in cohorts_of(protocol), f"a cohort cannot be named {EXPLORATORY}")
    for name, overrides in protocol["arms"].items():
        require(isinstance(overrides, dict), f"arms.{name}: expected overrides such as {{key: value}}, or {{}}")
    for name, texts in protocol.get("assumptions", {}).items():
        require(name in protocol["arms"] and isinstance(texts, list), f"assumptions.{name}: expected an arm's list")
    if "hardware" in protocol:
        _check_keys("hardware", protocol["hardware"], Hardware, Hardware.__required_keys__)
    if "tasks" in protocol:
        _check_tasks(protocol)
    if "tuning" in protocol:
        _check_tuning(protocol)
    if "looks" in protocol:
        looks = protocol["looks"]
        rising = all(type(n) is int for n in looks) and all(a < b for a, b in itertools.pairwise([1, *looks]))
        require(looks and rising, f"looks={looks}: expected numbers of seeds from 2 up that rise, such as [10, 20, 30]")
        require(len(looks) <= MOST_LOOKS, f"looks: a protocol is limited to {MOST_LOOKS}")
    for name, endpoint in protocol.get("endpoints", {}).items():
        _check_keys(f"endpoints.{name}", endpoint, Rule, *ENDPOINT)
        _check_references(f"endpoints.{name}", endpoint, protocol)
    _check_claims(protocol)


def _check_tasks(protocol: Protocol) -> None:
    expected = "tasks: expected one key with a list of its values, such as {dataset: [iris, wine]}"
    require(len(protocol["tasks"]) == 1, expected)
    [(key, tasks)] = protocol["tasks"].items()
    require(tasks and isinstance(tasks, list) and all(isinstance(task, str | Number) for task in tasks), expected)
    require(len(set(map(str, tasks))) == len(tasks), f"tasks.{key} repeats a value")
    for name, overrides in protocol["arms"].items():
        require(not _shared_key(overrides, protocol["tasks"]), f"arms.{name} fixes {key}, which the tasks set")


def _check_tuning(protocol: Protocol) -> None:
    _check_keys("tuning", tuning := protocol["tuning"], Tuning, Tuning.__required_keys__)
    require(TUNING not in cohorts_of(protocol), f"seeds: beside tuning, a cohort cannot be named {TUNING}")
    require(tuning["trials"] > 0, f"tuning.trials={tuning['trials']}: must be positive")
    _check_metric("tuning", tuning["metric"], tuning["better"])
    require(tuning["spaces"], "tuning.spaces is empty: give a space to each arm that is tuned")
    for arm, space in tuning["spaces"].items():
        where = f"tuning.spaces.{arm}"
        require(arm in protocol["arms"], f"{where}: choose from the arms {', '.join(protocol['arms'])}")
        require(isinstance(space, dict) and flatten(space), f'{where} is empty: expected {{key: "interval(0, 1)"}}')
        key = _shared_key(space, protocol["arms"][arm])
        require(not key, f"{where}: {key} is tuned, and arms.{arm} also fixes it: remove one of the two")
        key = _shared_key(space, dict.fromkeys(["seed", *protocol.get("tasks", {}), *protocol.get("free", [])]))
        require(not key, f"{where}: {key} cannot be tuned, because it is the seed, the task or a free key")


def _shared_key(one: Config, other: Config) -> str:
    names = [{key.lstrip("+") for key in flatten(overrides)} for overrides in (one, other)]
    return min(names[0] & names[1], default="")


def _check_claims(protocol: Protocol) -> None:
    names = [claim.get("name") if isinstance(claim, dict) else None for claim in protocol["claims"]]
    for name, claim in zip(names, protocol["claims"], strict=True):
        require(name and names.count(name) == 1, f"each claim needs a name of its own, which {name or claim} is not")
        _check_rule(f"claims.{name}", claim, protocol, {"name", "also", *DESCRIPTIVE})
        for rule in claim.get("also", []):
            _check_rule(f"claims.{name}.also", rule, protocol, set())
    alphas = sorted({rule["alpha"] for rule in tests_of(protocol)})
    for key in {"looks", "correction"} & set(protocol):
        require(alphas, f"{key}: no claim is a test of two arms, so it would have no effect")
    require(len(alphas) < 2 or "correction" not in protocol, f"correction: holm needs one alpha, and not {alphas}")


def _check_rule(where: str, rule: Rule, protocol: Protocol, allowed: set[str]) -> None:
    test = rule.get("test") if isinstance(rule, dict) else None
    require(test in list(TESTS), f"{where}.test={test}: choose from {', '.join(TESTS)}")
    needed, optional = TESTS[str(test)]
    if "measure" in needed and "measure" not in rule:
        needed, optional = needed - {"measure"} | ENDPOINT[0], optional | ENDPOINT[1]
    _check_keys(where, rule, Rule, {"test", *needed}, optional | allowed)
    _check_references(where, rule, protocol)
    require(0 < rule.get("alpha", 0.5) < 1, f"{where}.alpha: must be between 0 and 1")
    require(rule.get("margin", 1) > 0, f"{where}.margin: must be positive")
    require(rule.get("folds", 2) > 1, f"{where}.folds: a cross-validation has two folds or more")
    require(rule.get("tolerance", 0) >= 0, f"{where}.tolerance: must not be negative")
    require(len(rule.get("order", "..")) > 1, f"{where}.order: needs two endpoints or more")
    several = test in ("rounds_to", "unverified") and rule.get("measure")
    require(several or isinstance(rule.get("measure", ""), str), f"{where}.measure: expected one expression")
    require(rule.get("treated", 0) != rule.get("control", 1), f"{where}: treated and control are the same arm")
    for name in (name for expression in expressions_of(rule) for name in names_in(expression)):
        require(name in protocol.get("endpoints", {}) or name == "value" in rule, f"{where}: {name} is no endpoint")


def _check_references(where: str, rule: Rule, protocol: Protocol) -> None:
    for key in {"arm", "treated", "control"} & set(rule):
        arm = rule.get(key)
        require(arm in protocol["arms"], f"{where}.{key}={arm}: choose from {', '.join(protocol['arms'])}")
    cohorts, tasks = list(cohorts_of(protocol)), list(map(str, tasks_of(protocol)))
    if "metric" in rule and (len(cohorts) > 1 or "cohort" in rule):
        require(rule.get("cohort") in cohorts, f"{where}.cohort: choose from {', '.join(cohorts)}")
    require("task" not in rule or "tasks" in protocol, f"{where}.task: the protocol has no tasks")
    if "metric" in rule and "tasks" in protocol and rule.get("test") != "improvement":
        require(str(rule.get("task", "")) in tasks, f"{where}.task: choose from {', '.join(tasks)}")
    require("select_by" not in rule or rule.get("over") == "best", f"{where}.select_by needs over: best")
    if "metric" in rule and "file" not in rule:
        _check_metric(where, rule["metric"], None if "select_by" in rule else rule.get("better"))
    if "select_by" in rule:
        _check_metric(where, rule["select_by"], rule.get("better"))


def _check_metric(where: str, metric: str, better: str | None) -> None:
    summary = curve_summary(metric)
    fewer_steps = not (summary and summary.kind == "steps_to" and better == "higher")
    require(fewer_steps, f"{where}: {metric} counts steps, of which fewer are better: write `better: lower`")


def _check_keys(where: str, given: Any, record: type, needed: Collection[str], optional: Collection[str] = ()) -> None:
    """Each value must have the type that its key has in `record`."""
    require(isinstance(given, dict), f"{where}: expected keys and values")
    for value in given.values():
        split = isinstance(value, str) and None in given.values() and value.count("(") > value.count(")")
        require(not split, f"{where}: YAML has split {value!r} from what follows its comma. Put it all in quotes")
    for key, value in given.items():
        require(key in {*needed, *optional}, f"{where}: {key} is not one of {', '.join(sorted({*needed, *optional}))}")
        hint = _hints(record)[key]
        if get_origin(hint) is Literal:
            require(value in get_args(hint), f"{where}.{key}={value}: choose from {', '.join(get_args(hint))}")
        elif hint is not Any:
            parts = get_args(hint) if isinstance(hint, UnionType) else [hint]
            kinds = [dict if is_typeddict(part) else get_origin(part) or part for part in parts]
            wanted = "a number" if hint == Number else KINDS[kinds[0]]
            require(type(value) in kinds, f"{where}.{key}={value!r}: expected {wanted}")
    require(set(needed) <= set(given), f"{where} lacks {', '.join(sorted(set(needed) - set(given)))}")


_hints = cache(get_type_hints)


@dataclass(frozen=True)
class FrozenProtocol:
    """The first release's lock, of arms alone, for the studies that were written against it."""

    sha256: str
    #: For each cell's name, its `settings` and its `cohorts` of seeds.
    cells: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> "FrozenProtocol":
        protocol = cls(**json.loads(path.read_bytes()))
        if digest(vars(protocol)) != protocol.sha256:
            raise InputError(f"{path} no longer matches its hash: restore it, and use overrides for exploratory runs")
        return protocol

    def standing(self, cell: str, settings: Config, budgets: Collection[str]) -> Standing:
        return standing_of({"sha256": self.sha256, "cells": self.cells}, [cell], settings, budgets)
