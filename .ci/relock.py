"""Appends an amendment to the lock of each of our studies whose code has changed: `make relock REASON="…"`."""

import sys
import tempfile
from pathlib import Path

from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence
from replab.launchers.planning.arms import entry_of
from replab.launchers.planning.study import installed_studies
from replab.launchers.registration.locking import changes, lock
from replab.launchers.terminal.lists import abridged
from replab.studies.finding import planner_for

for name in installed_studies():
    planner = planner_for(name)
    study, entry = planner.study, entry_of(planner)
    if study.registration and (changed := changes(study.registration.last, entry)):
        with tempfile.TemporaryDirectory() as nothing:
            # Each of our protocols has been run, though its evidence is not in this checkout.
            lock(study, entry, Evidence(StudyFolder(Path(nothing), name)), sys.argv[1], results_exist=True)
        print(f"{name}: amended for {abridged(changed)}")
