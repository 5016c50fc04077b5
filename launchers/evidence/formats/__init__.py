"""The one place that knows older formats of evidence. It reads them as if they were today's.

Format 1 recorded no code, kernels or lock. Format 2 recorded those, but no data. Format 3 recorded the data that
Python itself read. Stored files are never rewritten.
"""

import contextlib
import copy
import functools
import operator
import os
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from replab.launchers.model.config import Json, without
from replab.launchers.model.environment import Environment
from replab.launchers.model.errors import EvidenceError
from replab.launchers.model.values import encode

FORMAT = 4
#: In the study's folder of a bundle. It stands in for the lock that format 1 did not store with its batches.
LOCK_COPY = "lock.json"
#: Stored plans name their loaders by the module paths of their day.
MOVED_LOADERS = {
    "launchers.study:load_study": "replab.launchers.planning.study:load_study",
    "replab.launchers.study:load_study": "replab.launchers.planning.study:load_study",
    "replab.function:load": "replab.studies.function:load",
    "replab.application.study:load": "replab.studies.application.worker:MainScript",
    "replab.application.study:MainScript": "replab.studies.application.worker:MainScript",
    "replab.definitions:load": "replab.studies.notebook:load",
}


class NewerFormatError(EvidenceError):
    pass


def upgraded_plan(stored: Json, place: object) -> Json:
    """A `plan.json` of any format, with the fields of today's. Its `format` stays."""
    if (version := stored["format"]) > FORMAT:
        raise NewerFormatError(
            f"{place} has evidence format {version}, and this replab reads up to {FORMAT}: upgrade replab"
        )
    plan: Json = {"source": None, "about": {}} | stored
    if version < 3:
        variables = plan.pop("variables", {})
        plan["units"] = [_numbered(unit, plan["cells"][unit["cell"]]) for unit in plan["units"]]
        plan["cells"] = {
            key: _application(cell) if cell.get("application_device") else cell | {"variables": variables}
            for key, cell in plan["cells"].items()
        }
    if version < 4:
        plan["execution"] = _taken(plan, "backend workers time_limit units_per_gpu threads share_imports verbose")
        unlisted = {"cells": plan.pop("kept", []), "versions": plan.pop("accepted", [])}
        plan["rulings"] = _taken(plan, "discarded restored why") | {"unlisted": unlisted, "settled": []}
        plan["cells"] = {key: _in_parts(dict(cell)) for key, cell in plan["cells"].items()}
        plan["source"] = plan["source"] and _with_todays_loader(plan["source"])
    return plan


def _taken(stored: Json, names: str) -> Json:
    """Removes those fields from a record, and returns them."""
    return {name: stored.pop(name) for name in names.split() if name in stored}


def _in_parts(cell: Json) -> Json:
    delivery = _taken(cell, "exact variables secrets application_device")
    names = {"by_keys": cell.pop("name", ""), "by_choices": cell.pop("name_by_choices", "")}
    settings = without(cell["config"] | cell.get("implied", {}), cell.get("added", []))
    if "seed" in settings:  # Its units' ids were made without that setting.
        cell["stored_as"] = settings
    return cell | {"delivery": delivery, "names": names}


def _with_todays_loader(source: Json) -> Json:
    loader, arguments = source["loader"], source["arguments"]
    if loader == "replab.application.study:load":  # It was not told how the script was started.
        script, package, name, _ = arguments
        arguments = [script, package, name, [script, package, [], []]]
    return source | {"loader": MOVED_LOADERS.get(loader, loader), "arguments": arguments}


def _application(cell: Json) -> Json:
    """A Hydra application's cell kept Hydra's own config, and what JSON loses of its own, among its resources."""
    old, config = cell["resources"], copy.deepcopy(cell["config"])
    for *path, key in reversed(old["number_keys"]):
        with contextlib.suppress(LookupError):
            parent = functools.reduce(operator.getitem, path, config)
            parent[key] = parent.pop(str(key))
    job = {"hydra": old["hydra"], "types": old["types"], "seed_key": old["seed_key"], "every_field": True}
    variables = {name: str(value) for name, value in old["hydra"]["job"]["env_set"].items()}
    return cell | {"exact": encode(config | {"hydra": job}), "resources": old["ignored"], "variables": variables}


def _numbered(unit: Json, cell: Json) -> Json:
    plain = {key: unit[key] for key in ("cell", "seed")}
    if not cell.get("application_device"):
        return plain
    number = cell["resources"]["numbers"].get(str(unit["seed"]), 0)
    return plain | {"number": number, "overrides": cell["resources"]["hydra"]["overrides"]["task"]}


def upgraded_environment(stored: Json) -> Environment:
    return cast(Environment, dict.fromkeys(["instruction_sets", "variables", "project_commit"], "") | stored)


def written_before_format_4(runs: Path) -> list[str]:
    """The paths, from the script's folder, that a study's units wrote to. Format 3 kept one list for all of them."""
    path = runs / ".written"
    return os.fsdecode(path.read_bytes()).split("\0")[:-1] if path.exists() else []


def upgraded_tables_manifest(stored: Json) -> Json:
    """`witnessed` says whether its tables came with a list of batches and a seal of the report."""
    return stored | {"witnessed": stored["format"] >= 2}


def locks_arms_alone(entry: Mapping[str, object]) -> bool:
    """Whether a lock's entry is of the first release, which kept the rules in code and hashed the arms alone."""
    return "protocol" not in entry


def locked_before_format_3(entry: Mapping[str, object]) -> bool:
    return "data" not in entry
