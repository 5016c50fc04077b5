"""The installed distributions that a unit imported, with their versions."""

import hashlib
import re
import sys
from collections.abc import Iterable
from importlib import metadata

from replab.launchers.model.source import VersionMap
from replab.launchers.provenance.tree import OURS, is_library

#: replab loads these into a unit for its own ends, and none of them computes a result.
PLUMBING = {
    *OURS,
    *("hydra", "omegaconf", "attr", "antlr4", "yaml", "packaging", "threadpoolctl", "cloudpickle", "_distutils_hack"),
}
FILES_OF = "files of "
#: Python imports these as it starts, for the installation's sake.
START_UP = ("__editable__", "_virtualenv", "sitecustomize")


class Libraries:
    """What is installed now. Reading every distribution's list of files takes a while, so the answers are kept.

    A library is named `numpy`, or `numpy in FOLDER` if it belongs to another Python than this one. One that came from
    git or from a folder may change under the same version, so it has a second name, `files of numpy`.
    """

    def __init__(self) -> None:
        self.sites = [entry for entry in sys.path if is_library(entry)]
        self._by_module: dict[tuple[str, str], VersionMap] = {}
        self._holders: dict[str, dict[str, list[metadata.Distribution]]] = {}

    def versions(self, modules: Iterable[str], files: Iterable[str] = ()) -> VersionMap:
        """Of the distributions that hold those top-level modules of this Python, or those files of any Python."""
        wanted = {("", module) for module in modules} | {self._site_and_module(path) for path in files}
        found: VersionMap = {}
        for site, module in wanted:
            if module and module not in PLUMBING | sys.stdlib_module_names and not module.startswith(START_UP):
                found |= self._of_module(site, module)
        return dict(sorted(found.items()))

    def version(self, name: str) -> str | None:
        distribution, _, site = name.removeprefix(FILES_OF).partition(" in ")
        installed = next(iter(metadata.distributions(name=distribution, path=[site] if site else self.sites)), None)
        if not installed:
            return None
        return _files_hash(installed) if name.startswith(FILES_OF) else installed.version

    def _site_and_module(self, path: str) -> tuple[str, str]:
        """The site is empty if it is this Python's, and the module if it is of the standard library."""
        if not (match := re.match(r"(.*/(?:site|dist)-packages)/([^/.]+)", path)):
            return "", ""
        return "" if match[1] in self.sites else match[1], match[2]

    def _of_module(self, site: str, module: str) -> VersionMap:
        if (site, module) not in self._by_module:
            found = self._by_module[site, module] = {}
            # The first on the search path is the one in use.
            for installed in reversed(self._holders_in(site).get(module, [])):
                fields = installed.metadata
                name = re.sub(r"[-_.]+", "-", fields["Name"] or "").lower() + (f" in {site}" if site else "")
                found[name] = fields["Version"]
                if re.search('"(vcs|dir)_info"', installed.read_text("direct_url.json") or ""):
                    found[FILES_OF + name] = _files_hash(installed)
        return self._by_module[site, module]

    def _holders_in(self, site: str) -> dict[str, list[metadata.Distribution]]:
        if site not in self._holders:
            holders = self._holders[site] = {}
            for installed in metadata.distributions(path=[site] if site else self.sites):
                files = installed.read_text("top_level.txt") or installed.read_text("RECORD") or installed.name or ""
                for module in set(re.findall(r"\n(\w+)(?=[/\r\n]|\.(?:py|cpython|abi3|so))", f"\n{files}\n")):
                    holders.setdefault(module, []).append(installed)
        return self._holders[site]


def _files_hash(installed: metadata.Distribution) -> str:
    """Of the hashes that the installer noted, less the files that differ between two installations of the same code."""
    lines = (installed.read_text("RECORD") or "").splitlines()
    own = sorted(line for line in lines if not re.match(r"\.\./|[^/]*\.dist-info/|.*\.pyc,", line))
    return hashlib.sha256("\n".join(own).encode()).hexdigest()[:16]
