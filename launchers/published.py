"""Ends a launch with its tables and results. Where nothing has changed since the last one, it says the same again."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

from replab.launchers.code.tree import ROOT, Tree
from replab.launchers.environment import source_files
from replab.launchers.evidence.batch import MANIFEST
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.evidence.writer import staging_for
from replab.launchers.planning.planner import Sweep
from replab.launchers.study import Study, analysis
from replab.launchers.terminal import console
from replab.launchers.units import fingerprint


class _Copying:
    """Standard output, which also keeps what it was given."""

    def __init__(self) -> None:
        self.stream, self.text = sys.stdout, ""

    def write(self, text: str) -> int:
        self.text += text
        return self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def show_results(folder: StudyFolder, study: Study, sweep: Sweep, unchanged: Evidence | None) -> Evidence:
    """`unchanged` is the evidence of a launch that had nothing to run."""
    memory = staging_for(folder.raw) / "last-results.json"
    if unchanged and study.analyse_only_writes:
        with contextlib.suppress(FileNotFoundError, ValueError):
            state, text = json.loads(memory.read_bytes())
            if state == _state(unchanged, study, sweep):
                print(text, end="", flush=True)
                unchanged.lock = unchanged.lock or study.first_lock
                return unchanged
    with contextlib.redirect_stdout(copying := _Copying()):
        evidence = analysis().publish(folder, study, sweep.report)
        analysis().print_groups(evidence, sweep.units)
    if not evidence.live:
        memory.write_text(json.dumps([_state(evidence, study, sweep), copying.text]))
    return evidence


def _state(evidence: Evidence, study: Study, sweep: Sweep) -> str:
    """Of all that the tables, the report and the text depend on, and of those files themselves."""
    folder, source = evidence.folder, study.source()
    packages = (Tree.of(source).find(f"{package}/__init__.py") for package in source["packages"])
    own = [
        path
        for package in packages
        if package and package.parent.parent != ROOT
        for path in package.parent.rglob("*.py")
    ]
    outputs = [folder.report, folder.report_seal, evidence.ledger.path, *sorted(folder.tables.glob("*"))]
    files = [
        _stamp(path)
        for path in (*outputs, *(batch.folder / MANIFEST for batch in evidence.batches), *source_files(), *own)
    ]
    shown = [str(folder.output_dir), sweep.report, console.width, console.is_terminal]
    return fingerprint([files, shown, evidence.losses, [unit.id for unit in sweep.units]])


def _stamp(path: Path) -> object:
    return (
        [path.name, (status := path.stat()).st_size, status.st_mtime_ns, status.st_ctime_ns] if path.exists() else None
    )
