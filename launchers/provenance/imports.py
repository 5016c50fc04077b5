"""Imports that would now lead elsewhere: to a module that was not there, or to the project's own copy of a library."""
# ruff: noqa: PTH112, PTH118, PTH208

import contextlib
import importlib.util
import os
import sys
from collections.abc import Collection, Iterable
from functools import cache
from importlib.machinery import PathFinder

from replab.launchers.provenance.tree import Tree, is_library, modules_in


def is_importable(module: str, folders: Iterable[str]) -> bool:
    """By this Python, or from those folders. Nothing is imported. A mere folder of that name, as `wandb/`, is none."""
    *packages, last = module.split(".")
    specs = [PathFinder.find_spec(last, [os.path.join(folder, *packages) for folder in folders])]
    if not packages:  # No folder leads to a package from `pip install -e`.
        with contextlib.suppress(ValueError):
            specs.append(importlib.util.find_spec(module))
    return any(spec and spec.origin for spec in specs)


@cache
def is_asked_for(module: str, name: str, source: bytes) -> bool:
    """Whether a file of Python imports that module, or has its name as a text, as for `find_spec`."""
    if module.partition(".")[0] in sys.stdlib_module_names or module.rpartition(".")[2].encode() not in source:
        return False
    if any(f"{quote}{module}{quote}".encode() in source for quote in "'\""):
        return True
    with contextlib.suppress(SyntaxError, ValueError):
        return any(f"{imported}.".startswith(f"{module}.") for imported in modules_in(source, name))
    return False


def now_own(loaded: Collection[str], tree: Tree, sites: list[str]) -> set[str]:
    """The top-level modules in those sites that an import in the `loaded` files now finds among the project's own."""
    folders = [root for root in tree.roots if not is_library(root) and os.path.isdir(root)]
    unloaded = _top_modules(name for folder in folders for name in os.listdir(folder)) - _top_modules(loaded)
    twins = {module for module in unloaded if module.isidentifier() and PathFinder.find_spec(module, sites)}
    return twins and twins & _top_modules(tree.reached_from(loaded))


def _top_modules(names: Iterable[str]) -> set[str]:
    return {name.partition("/")[0].removesuffix(".py") for name in names}
