"""Finds the study or the application that a command names."""

import ast
import contextlib
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from replab.launchers.model.errors import InputError, require
from replab.launchers.planning.overrides import Axis, parse
from replab.launchers.planning.planner import Planner
from replab.launchers.planning.study import installed_studies, load_study
from replab.launchers.planning.study_composer import StudyComposer
from replab.launchers.planning.study_reader import StudyReader
from replab.launchers.provenance.tree import Tree, files_of, imports_in
from replab.studies import function
from replab.studies.application.reader import planner_of
from replab.studies.command.file import study_in
from replab.studies.command.study import CommandReader
from replab.studies.scripts import Script, Start

#: The last is hydra-zen's.
HYDRA_MAIN = ("hydra.main", ".hydra_main")


def planner_for(name: str) -> Planner:
    return with_overrides(name, "", [])[0]


def with_overrides(name: str, command: str, overrides: Sequence[str]) -> tuple[Planner, dict[str, Axis]]:
    """The planner of an installed study, a study file, a script or a module, and the overrides as it takes them."""
    if name.endswith((".yaml", ".yml")):
        planner = Planner(CommandReader(StudyComposer(study_in(Path(name)))), command)
        return planner, planner.read(overrides)
    if name in installed_studies():
        study = load_study(name)
    else:
        target, _, wanted = name.partition(":")
        script = _script(target)
        sys.path.insert(0, script.home)
        if not _uses(Path(script.home, script.name), "replab.study"):
            require(
                not wanted and any(_uses(path, *HYDRA_MAIN) for path in _files_behind(script)),
                f"{target} has no @replab.study function and no @hydra.main one. For any other program, write a "
                f"{Path(script.name).stem}.study.yaml with its `command`, and name that",
            )
            planner, others = planner_of(script, command, overrides)
            return planner, parse(others)
        study = function.load(script.name, script.package, wanted or None)
        study.start = Start.of(script, sys.argv)  # Its units run as if the script had launched them.
    planner = Planner(StudyReader(StudyComposer(study)), command)
    return planner, planner.read(overrides)


def _uses(path: Path, *names: str) -> bool:
    """Whether a file's code refers to one of those dotted names, whatever it calls their module."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except SyntaxError as error:
        raise InputError(f"{path} is not valid Python: {error.msg} (line {error.lineno})") from error
    modules: dict[str | None, str] = {}
    used: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            modules |= {alias.asname: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            used |= {f"{node.module}.{alias.name}" for alias in node.names}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            owner = node.value.id if isinstance(node.value, ast.Name) else ""
            used |= {f"{modules.get(owner, owner)}.{node.attr}", f".{node.attr}"}
    return not used.isdisjoint(names)


def _files_behind(script: Script) -> Iterator[Path]:
    """The script, the modules that it imports itself, and those of the user's own that these lead to."""
    path = Path(script.home, script.name)
    yield path
    modules = list(imports_in(ast.parse(path.read_bytes()), script.name))
    # No entry of the search path need lead to a package from `pip install -e`.
    specs = filter(None, map(find_spec, {module.partition(".")[0] for module in modules}))
    homes = [str(Path(place).parent) for spec in specs for place in spec.submodule_search_locations or ()]
    tree = Tree([script.home, str(Path.cwd()), *homes, *sys.path], [])
    direct = [name for module in modules for name in files_of(module)]
    for name in (*direct, *tree.reached_from(direct)):
        if (found := tree.find(name)) and not name.startswith(("hydra/", "hydra_zen/", "replab/")):
            yield found


def _script(target: str) -> Script:
    as_module = not target.endswith(".py")
    path = Path(target.replace(".", "/") + ".py" if as_module else target)
    if as_module and "." in target and not path.is_file():
        with contextlib.suppress(ImportError, ValueError):  # It may be installed, as from a project's `src` folder.
            path = Path(getattr(find_spec(target), "origin", None) or path)
    require(
        path.is_file() and path.stem != "__init__",
        f"{target} is no script or module here, and none of {', '.join(installed_studies())}",
    )
    return Script.of({"__file__": path, "__package__": target.rpartition(".")[0] if as_module else ""})
