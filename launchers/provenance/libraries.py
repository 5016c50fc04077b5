"""The installed distributions that a unit imported, with their versions."""

import re
import sys
from collections.abc import Iterable
from functools import cached_property
from importlib import metadata

from replab.launchers.model.source import VersionMap
from replab.launchers.provenance.tree import OURS, is_library

#: replab loads these into a unit for its own ends, and none of them computes a result.
PLUMBING = {
    *OURS,
    *("hydra", "omegaconf", "attr", "antlr4", "yaml", "packaging", "threadpoolctl", "cloudpickle", "_distutils_hack"),
}


class Libraries:
    """What is installed now. Reading every distribution's list of files takes a while, so the answers are kept."""

    def __init__(self) -> None:
        self.sites = [entry for entry in sys.path if is_library(entry)]
        self._by_module: dict[str, VersionMap] = {}

    def versions(self, modules: Iterable[str]) -> VersionMap:
        """Of the distributions that hold those top-level modules."""
        found: VersionMap = {}
        for module in set(modules) - PLUMBING - sys.stdlib_module_names:
            if module not in self._by_module:
                holders = reversed(self._holders.get(module, []))  # The first on the search path is the one in use.
                self._by_module[module] = dict(map(_name_and_version, holders))
            found |= self._by_module[module]
        return dict(sorted(found.items()))

    def version(self, name: str) -> str | None:
        installed = next(iter(metadata.distributions(name=name, path=self.sites)), None)
        return _name_and_version(installed)[1] if installed else None

    def module_of(self, path: str) -> str:
        """The top-level module of a file that a child process imported, if it is from this installation."""
        site = max((site for site in self.sites if path.startswith(f"{site}/")), key=len, default=None)
        return re.split(r"[/.]", path[len(site) + 1 :].removeprefix("__pycache__/"))[0] if site else ""

    @cached_property
    def _holders(self) -> dict[str, list[metadata.Distribution]]:
        holders: dict[str, list[metadata.Distribution]] = {}
        for installed in metadata.distributions(path=self.sites):
            files = installed.read_text("top_level.txt") or installed.read_text("RECORD") or installed.name or ""
            for module in set(re.findall(r"\n(\w+)(?=[/\r\n]|\.(?:py|cpython|abi3|so))", f"\n{files}\n")):
                holders.setdefault(module, []).append(installed)
        return holders


def _name_and_version(installed: metadata.Distribution) -> tuple[str, str]:
    fields = installed.metadata
    return re.sub(r"[-_.]+", "-", fields["Name"] or "").lower(), fields["Version"]
