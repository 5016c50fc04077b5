"""A protocol file: the seeds, the arms and the claims, each with its whole rule. docs/protocols.md has the format."""

import ast
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from omegaconf._utils import get_yaml_loader

from replab.launchers.evidence.lock import digest, standing_of
from replab.launchers.model.config import Config
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.units import EXPLORATORY, Standing

COHORT = "protocol"
KEYS = {"question": str, "seeds": object, "arms": dict, "claims": list}
OPTIONAL_KEYS = {"endpoints": dict, "free": list, "budgets": list, "hardware": dict, "assumptions": dict}
NUMBER = int | float
#: For each key of a claim or an endpoint, its type or its choices.
VALUES: dict[str, Any] = {
    **dict.fromkeys(("name", "statement", "group", "claim_source", "paper_version", "reason", "test", "cohort"), str),
    **dict.fromkeys(("metric", "arm", "treated", "control", "select_by", "file", "miss"), str),
    **dict.fromkeys(("alpha", "value", "tolerance", "reported"), NUMBER),
    **dict.fromkeys(("order", "also", "assumptions"), list),
    **{"better": ("higher", "lower"), "over": ("mean", "best"), "shown": ("difference", "t")},
    **{"measure": str | list, "superseded": bool},
}
ENDPOINT = ({"metric", "arm"}, {"over", "better", "select_by", "file", "cohort"})
TWO_ARMS = ({"metric", "treated", "control", "better", "alpha"}, {"cohort", "shown", "reported"})
#: For each test, the keys that it needs and those that it may have. In place of `measure`, an endpoint's own keys do.
TESTS = {
    **dict.fromkeys(("paired_t", "welch_t", "permutation"), TWO_ARMS),
    "within": ({"measure", "value", "tolerance"}, {"miss", "better"}),
    "at_most": ({"measure", "value", "tolerance"}, set()),
    "rounds_to": ({"measure", "value"}, set()),
    "ordering": ({"order"}, set()),
    "unverified": ({"reason"}, {"measure"}),
}
DESCRIPTIVE = {"statement", "group", "claim_source", "paper_version", "assumptions", "superseded"}
ARITHMETIC = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.Name, ast.Load)


def read_protocol(path: Path) -> Config:
    try:
        # Hydra's reading of YAML, in which 1e-3 is a number and a repeated key is an error.
        protocol = yaml.load(path.read_bytes(), get_yaml_loader())
        protocol = json.loads(json.dumps(protocol, allow_nan=False))
        _check(protocol)
    except FileNotFoundError:
        raise InputError(f"there is no protocol {path}") from None
    except (ValueError, TypeError, yaml.YAMLError, InputError) as error:
        raise InputError(f"{path}: {error}") from error
    return protocol


def cohorts_of(protocol: Config) -> Config:
    """For each cohort, its seeds as the protocol writes them."""
    return protocol["seeds"] if isinstance(protocol["seeds"], dict) else {COHORT: protocol["seeds"]}


def rules_of(claim: Config) -> list[Config]:
    """All of them have to hold. The first gives the claim its measured value."""
    return [claim, *claim.get("also", [])]


def expressions_of(rule: Config) -> Iterator[str]:
    for key in ("measure", "miss", "order"):
        yield from [rule[key]] if isinstance(rule.get(key), str) else rule.get(key, [])


def names_in(expression: str) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(expression, mode="eval")))
    except (SyntaxError, TypeError):
        nodes = []
    numbers = [node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, NUMBER)]
    valid = nodes and all(isinstance(node, ARITHMETIC) or node in numbers for node in nodes)
    require(valid, f"{expression!r} is not arithmetic (+ - * /) on endpoints and numbers")
    return [node.id for node in sorted((n for n in nodes if isinstance(n, ast.Name)), key=lambda n: n.col_offset)]


def _check(protocol: Any) -> None:
    _check_keys("the protocol", protocol, set(KEYS) - {"question"}, {"question", *OPTIONAL_KEYS}, KEYS | OPTIONAL_KEYS)
    require(protocol["arms"] and protocol["claims"], "it needs an arm and a claim")
    require(EXPLORATORY not in cohorts_of(protocol), f"a cohort cannot be named {EXPLORATORY}")
    for name, overrides in protocol["arms"].items():
        require(isinstance(overrides, dict), f"arms.{name}: expected overrides such as {{key: value}}, or {{}}")
    for name, texts in protocol.get("assumptions", {}).items():
        require(name in protocol["arms"] and isinstance(texts, list), f"assumptions.{name}: expected an arm's list")
    if "hardware" in protocol:
        _check_keys("hardware", protocol["hardware"], {"name", "observed"}, set(), {"name": str, "observed": dict})
    for name, endpoint in protocol.get("endpoints", {}).items():
        _check_keys(f"endpoints.{name}", endpoint, *ENDPOINT)
        _check_references(f"endpoints.{name}", endpoint, protocol)
    names = [claim.get("name") if isinstance(claim, dict) else None for claim in protocol["claims"]]
    for name, claim in zip(names, protocol["claims"], strict=True):
        require(name and names.count(name) == 1, f"each claim needs a name of its own, which {name or claim} is not")
        _check_rule(f"claims.{name}", claim, protocol, {"name", "also", *DESCRIPTIVE})
        for rule in claim.get("also", []):
            _check_rule(f"claims.{name}.also", rule, protocol, set())


def _check_rule(where: str, rule: Any, protocol: Config, allowed: set[str]) -> None:
    test = rule.get("test") if isinstance(rule, dict) else None
    require(test in list(TESTS), f"{where}.test={test}: choose from {', '.join(TESTS)}")
    needed, optional = TESTS[str(test)]
    if "measure" in needed and "measure" not in rule:
        needed, optional = needed - {"measure"} | ENDPOINT[0], optional | ENDPOINT[1]
    _check_keys(where, rule, {"test", *needed}, optional | allowed)
    _check_references(where, rule, protocol)
    require(0 < rule.get("alpha", 0.5) < 1, f"{where}.alpha: must be between 0 and 1")
    require(rule.get("tolerance", 0) >= 0, f"{where}.tolerance: must not be negative")
    require(len(rule.get("order", "..")) > 1, f"{where}.order: needs two endpoints or more")
    several = test in ("rounds_to", "unverified") and rule.get("measure")
    require(several or isinstance(rule.get("measure", ""), str), f"{where}.measure: expected one expression")
    require(rule.get("treated", 0) != rule.get("control", 1), f"{where}: treated and control are the same arm")
    for name in (name for expression in expressions_of(rule) for name in names_in(expression)):
        require(name in protocol.get("endpoints", {}) or name == "value" in rule, f"{where}: {name} is no endpoint")


def _check_references(where: str, rule: Config, protocol: Config) -> None:
    for key in {"arm", "treated", "control"} & set(rule):
        require(rule[key] in protocol["arms"], f"{where}.{key}={rule[key]}: choose from {', '.join(protocol['arms'])}")
    cohorts = list(cohorts_of(protocol))
    if "metric" in rule and (len(cohorts) > 1 or "cohort" in rule):
        require(rule.get("cohort") in cohorts, f"{where}.cohort: choose from {', '.join(cohorts)}")
    require("select_by" not in rule or rule.get("over") == "best", f"{where}.select_by needs over: best")


def _check_keys(where: str, given: Any, needed: set[str], optional: set[str], values: Config = VALUES) -> None:
    require(isinstance(given, dict), f"{where}: expected keys and values")
    for key, value in given.items():
        require(key in needed | optional, f"{where}: {key} is not one of {', '.join(sorted(needed | optional))}")
        kind = values[key]
        if isinstance(kind, tuple):
            require(value in kind, f"{where}.{key}={value}: choose from {', '.join(kind)}")
        else:
            wanted = "a number" if kind is NUMBER else getattr(kind, "__name__", "text")
            right = isinstance(value, kind) and (kind is bool or not isinstance(value, bool))
            require(right, f"{where}.{key}={value!r}: expected {wanted}")
    require(needed <= set(given), f"{where} lacks {', '.join(sorted(needed - set(given)))}")


@dataclass(frozen=True)
class FrozenProtocol:
    """The first release's lock, of arms alone, for the studies that were written against it."""

    sha256: str
    #: For each cell's name, its `settings` and its `cohorts` of seeds.
    cells: dict[str, Config]

    @classmethod
    def load(cls, path: Path) -> "FrozenProtocol":
        protocol = cls(**json.loads(path.read_bytes()))
        if digest(vars(protocol)) != protocol.sha256:
            raise InputError(f"{path} no longer matches its hash: restore it, and use overrides for exploratory runs")
        return protocol

    def standing(self, cell: str, settings: Config, budgets: Collection[str]) -> Standing:
        return standing_of(vars(self), cell, settings, budgets)
