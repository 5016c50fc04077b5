"""Finds the study or the application that a command names."""

import contextlib
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from replab.launchers.model.errors import require
from replab.launchers.planning.composer import Composer
from replab.launchers.planning.overrides import Axis, parse
from replab.launchers.planning.planner import Planner
from replab.launchers.planning.study import installed_studies, load_study
from replab.launchers.planning.study_planner import StudyPlanner
from replab.studies import function
from replab.studies.application.planner import planner_of
from replab.studies.scripts import Script, Start


def planner_for(name: str) -> Planner:
    return with_overrides(name, "", [])[0]


def with_overrides(name: str, command: str, overrides: Sequence[str]) -> tuple[Planner, dict[str, Axis]]:
    """The planner of an installed study, a script or a module, and the overrides as that planner takes them."""
    if name in installed_studies():
        study = load_study(name)
    else:
        target, _, wanted = name.partition(":")
        script = _script(target)
        sys.path.insert(0, script.home)
        text = Path(script.home, script.name).read_bytes()
        if not (wanted or (b"replab" in text and re.search(rb"\bstudy\s*\(", text))):
            planner, others = planner_of(script, command, overrides)
            return planner, parse(others)
        study = function.load(script.name, script.package, wanted or None)
        study.start = Start.of(script, sys.argv)  # Its units run as if the script had launched them.
    study_planner = StudyPlanner(Composer(study), command)
    return study_planner, study_planner.read(overrides)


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
