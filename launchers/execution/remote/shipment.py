"""A study's own files as they were when its jobs were submitted, and the libraries that they need."""

import ast
import contextlib
import json
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

from replab.launchers.evidence.files import files_under
from replab.launchers.evidence.plan import Plan
from replab.launchers.model.errors import require
from replab.launchers.model.secrets import Secrecy, secrecy_of_file
from replab.launchers.model.source import Source
from replab.launchers.provenance.installation import distribution
from replab.launchers.provenance.stored_code import pinned
from replab.launchers.provenance.tree import Tree, digests, files_of, imports_in, is_library
from replab.launchers.terminal import warn

#: Beside a job's plan: the code, and for a job with a disk of its own, what its units need from the output folder.
ARCHIVE, STORED = "code.zip", "stored"
#: Text such as Hydra's "models.Net" or Gymnasium's "envs:Maze-v0".
NAMES_A_MODULE = re.compile(r"""["']([A-Za-z_][\w.]*)[.:]\w""")
distributions = cache(metadata.packages_distributions)


class Shipment:
    """Follows the imports from the study's file. `largest_data_file` limits the bytes of a file that is not Python."""

    def __init__(self, jobs: Sequence[Plan], largest_data_file: int = -1) -> None:
        source, cells = jobs[0].source, {cell for job in jobs for cell in job.cells}
        assert source
        own = [*source.packages, *(module for cell in cells for module in cell.own_modules)]
        tree = Tree.of(replace(source, packages=own))
        named = NAMES_A_MODULE.findall(json.dumps([cell.config for cell in cells]))
        self.files: dict[str, Path] = {}
        #: Data files that are left out because they may hold a secret.
        self.withheld: set[str] = set()
        #: What the code asks for, whether or not there is such a file.
        self.names = [source.file, *source.by_name, *(file for name in own + named for file in files_of(name))]
        for name in self.names:
            if name in self.files or not (path := tree.find(name)) or not tree.name_of(str(path)):
                continue
            installable = is_library(str(path)) and any(map(_on_an_index, distributions().get(_top(name), [])))
            large = path.suffix != ".py" and path.stat().st_size > largest_data_file
            if installable or large or re.search(r"/(\.|__pycache__/)", name):
                continue
            if path.suffix != ".py" and secrecy_of_file(path) is not Secrecy.PLAIN:
                self.withheld.add(name)
                continue
            self.files[name] = path
            if path.name == "__init__.py":  # A package goes whole, since it may load its parts by name.
                self.names += [str(Path(name).parent / part) for part in files_under(path.parent)]
            with contextlib.suppress(SyntaxError):
                code = ast.parse(path.read_bytes() if path.suffix == ".py" else "")
                modules = [*imports_in(code, name), *NAMES_A_MODULE.findall(ast.unparse(code))]
                self.names += [file for module in modules for file in files_of(module)]

    def pack(self, folder: Path) -> None:
        with ZipFile(folder / ARCHIVE, "w", strict_timestamps=False) as archive:
            for name, path in self.files.items():
                archive.write(path, name)

    @cached_property
    def libraries(self) -> list[str]:
        """The distributions that the code imports, apart from those that replab installs."""
        tops = {*map(_top, self.names)} - {*map(_top, self.files)}
        names = {name for top in tops for name in distributions().get(top, [])}
        names -= {metadata.distribution(name).name for name in own_requirements()}
        local = ", ".join(name for name in names if not _on_an_index(name))
        require(not local, f"a job cannot install {local}, which came from a folder or a URL: put it on PYTHONPATH")
        return sorted(names)


def own_requirements() -> list[str]:
    """The names of replab's distribution and of those that it installs."""
    lines = [line for line in distribution().requires or [] if "extra ==" not in line]
    return [distribution().name, *(re.split(r"[^\w-]", line)[0] for line in lines)]


def unpack(source: Source, archive: Path, copy: Path) -> Source:
    """In a job: puts the submitted code into `copy`, which supplies the files that are not in their usual place."""
    shutil.unpack_archive(archive, copy)
    in_place = all(map(Tree.of(source).find, files_under(copy)))
    return source if in_place and source.path else replace(source, path=[*source.path, str(copy)])


def pin_submitted(source: Source, copy: Path, batch: Path) -> None:
    """Makes units load the submitted code under its usual paths, since code finds its data by `__file__`."""
    tree, names = Tree.of(source), [name for name in files_under(copy) if name.endswith(".py")]
    if changed := tree.changed({name: digests((copy / name).read_bytes()) for name in names}):
        warn(f"{', '.join(changed)} changed while the job waited, so it runs the code that was submitted")
    for name in names:
        pinned(os.path.abspath(str(tree.find(name))), batch, str(copy / name))  # noqa: PTH100


def _top(name: str) -> str:
    return re.split(r"[./]", name)[0]


def _on_an_index(name: str) -> bool:
    """Whether pip would get the same thing by that name. Conda's packages name the folder that they were built in."""
    installed = metadata.distribution(name)
    return not installed.read_text("direct_url.json") or "conda" in (installed.read_text("INSTALLER") or "")
