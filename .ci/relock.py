"""Locks the two studies' code anew, in the one entry that the coming release adds: `make relock`."""

import json
import tempfile
from pathlib import Path

from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.locking import lock
from replab.launchers.study import load_study

#: For each study, how many entries of its lock are released, and the reason for the next.
COMING = {
    "chebyshev": (1, "the same rules became data and the code is locked. The audit's returns moved by under 2e-5."),
    "dyck": (1, "the same rule became data, the code is locked, and new cells round alike on every x86 CPU."),
}

for name, (released, reason) in COMING.items():
    path = load_study(name).lock_file
    before = path.read_bytes()
    entries = json.loads(before)["entries"]
    path.write_text(json.dumps({"entries": entries[:released]}))
    try:
        with tempfile.TemporaryDirectory() as nothing:
            new = lock(load_study(name), Evidence(StudyFolder(Path(nothing), name)), reason).last
    except BaseException:
        path.write_bytes(before)
        raise
    if all(repr(new[key]) == repr(entries[-1].get(key)) for key in ("protocol", "cells", "code", "reason")):
        path.write_bytes(before)
