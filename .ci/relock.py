"""Locks the studies' code anew, in the one entry that the coming release adds: `make relock REASON="…"`."""

import json
import sys
import tempfile
from pathlib import Path

from replab.finding import planner_for
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.planning.arms import entry_of
from replab.launchers.planning.study import load_study
from replab.launchers.registration.locking import changes, lock

#: How many entries of each lock are released. All of these locks have had results.
RELEASED = {"chebyshev": 3, "dyck": 2, "fair": 1}

for name, released in RELEASED.items():
    path = load_study(name).lock_file
    before = path.read_bytes()
    entries = json.loads(before)["entries"]
    reason = sys.argv[1] or (entries[-1]["reason"] if len(entries) > released else "")
    if not changes(entries[-1], entry_of(planner_for(name))):
        continue
    path.write_text(json.dumps({"entries": entries[:released]}))
    try:
        with tempfile.TemporaryDirectory() as nothing:
            lock(
                load_study(name),
                entry_of(planner_for(name)),
                Evidence(StudyFolder(Path(nothing), name)),
                reason,
                results_exist=True,
            )
    except BaseException:
        path.write_bytes(before)
        raise
