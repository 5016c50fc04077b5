"""Finds the study that a command names."""

import sys
from pathlib import Path

from replab import function
from replab.launchers.model.errors import require
from replab.launchers.planning.composer import Composer
from replab.launchers.planning.planner import Planner
from replab.launchers.planning.study import BaseStudy, installed_studies, load_study
from replab.launchers.planning.study_planner import StudyPlanner


def planner_for(name: str, command: str = "") -> Planner:
    return StudyPlanner(Composer(_study_named(name)), command)


def _study_named(name: str) -> BaseStudy:
    if name in installed_studies():
        return load_study(name)
    target, _, wanted = name.partition(":")
    as_module = not target.endswith(".py")
    path = Path(target.replace(".", "/") + ".py" if as_module else target)
    require(path.is_file(), f"{name} is no script or module here, and none of {', '.join(installed_studies())}")
    home = Path.cwd() if as_module else path.absolute().parent
    sys.path.insert(0, str(home))
    package = target.rpartition(".")[0] if as_module else ""
    return function.load(str(path if as_module else path.name), package, wanted or None)
