"""The inside of a cluster job: `python -m launchers.remote.job PLAN OUTPUT_DIR [COPY_DIR]`."""

import json
import os
import shutil
import sys
from collections.abc import Collection
from pathlib import Path

from replab.launchers.errors import exit_with, require
from replab.launchers.evidence.batch import ENVIRONMENT, PLAN, RECORDS, Attempt
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.hardware import require_devices
from replab.launchers.local.pool import Pool
from replab.launchers.progress import Progress


class CopyingProgress(Progress):
    """Copies ended attempts off a disk that will vanish with the job. Records go last, to name only what arrived."""

    def __init__(self, plan: Plan, source: Path, target: Path) -> None:
        super().__init__(plan.units)
        self.source, self.target = source, target
        self.copied_size = 0
        self._copy([source / PLAN, source / ENVIRONMENT])

    def show_ended(self, attempt: Attempt) -> None:
        super().show_ended(attempt)
        self._copy([attempt.folder / name for name in attempt.files])

    def show_running(self, attempts: Collection[Attempt]) -> None:
        super().show_running(attempts)
        if (self.source / RECORDS).stat().st_size != self.copied_size:
            self._copy([])

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        files = [path for path in self.source.rglob("*") if path.is_file() and not self._target_of(path).exists()]
        self._copy([path for path in files if path.parent != self.source])
        self._copy([path for path in files if path.parent == self.source])

    def _target_of(self, path: Path) -> Path:
        return self.target / path.relative_to(self.source)

    def _copy(self, files: list[Path]) -> None:
        for path in [*files, self.source / RECORDS]:
            self._target_of(path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, self._target_of(path))
        self.copied_size = (self.source / RECORDS).stat().st_size


def run(plan_file: str, output_dir: str, copy_dir: str = "") -> int:
    plan = Plan.from_json(json.loads(Path(plan_file).read_bytes()), plan_file)
    folder = StudyFolder(Path(output_dir), plan.study)
    restarted = int(os.environ.get("SLURM_RESTART_COUNT", "0")) or (folder.raw / plan.batch_id).exists()
    require(not restarted, f"job {plan.batch_id} was started a second time, and no retry is automatic")
    require_devices(plan.cells)
    with BatchWriter.create(folder.raw, plan) as writer:
        target = Path(copy_dir, plan.batch_id)
        with CopyingProgress(plan, writer.batch.folder, target) if copy_dir else Progress(plan.units) as progress:
            Pool(writer, progress).run()
    return 0


if __name__ == "__main__":
    exit_with(lambda: run(*sys.argv[1:]))
