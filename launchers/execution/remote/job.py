"""The program that a cluster job runs. Its arguments are PLAN_FILE OUTPUT_DIR [COPY_DIR]."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.batch import ENVIRONMENT, MANIFEST, PLAN, RECORDS
from replab.launchers.evidence.files import files_under
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.hardware import require_devices
from replab.launchers.execution.local.pool import Pool
from replab.launchers.execution.progress import Progress
from replab.launchers.execution.remote.shipment import ARCHIVE, STORED, pin_submitted, unpack
from replab.launchers.model.errors import require
from replab.launchers.provenance import environment
from replab.launchers.provenance.stored_code import CODE_FOLDER
from replab.launchers.terminal.exits import exit_with


class CopyingProgress(Progress):
    """Copies each attempt, as it ends, off a disk that will vanish with the job.

    The records are copied last, so that they name no file that has not arrived.
    """

    def __init__(self, plan: Plan, source: Path, target: Path) -> None:
        super().__init__(plan.units)
        self.source, self.target = source, target
        self._copy([PLAN, ENVIRONMENT])

    def show_ended(self, attempt: Attempt) -> None:
        super().show_ended(attempt)
        self._copy([f"attempts/{attempt.id}/{name}" for name in attempt.files])

    def show_running(self, attempts: Collection[Attempt]) -> None:
        super().show_running(attempts)
        if (self.source / RECORDS).stat().st_size != self.copied_size:
            self._copy([])

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        self._copy(files_under(self.source))

    def _copy(self, names: list[str]) -> None:
        code = [f"{CODE_FOLDER}/{name}" for name in files_under(self.source / CODE_FOLDER)]
        new = {name for name in [*code, *names] if not (self.target / name).exists()}
        for name in sorted({*new, RECORDS}, key=lambda name: (name == MANIFEST, name == RECORDS)):
            (self.target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.source / name, self.target / name)
        self.copied_size = (self.source / RECORDS).stat().st_size


def run(plan_file: str, output_dir: str, copy_dir: str = "") -> int:
    plan = Plan.from_json(json.loads(Path(plan_file).read_bytes()), plan_file)
    folder = StudyFolder(Path(output_dir), plan.study)
    restarted = int(os.environ.get("SLURM_RESTART_COUNT", "0")) or (folder.raw / plan.batch_id).exists()
    require(not restarted, f"job {plan.batch_id} was requeued, and stops: run the launch command again")
    require_devices(plan.cells)
    if "SLURM_JOB_NAME" in os.environ:
        # Lightning expects Slurm to have started a task for each rank, except in a job of this name.
        os.environ["SLURM_JOB_NAME"] = "bash"
    if (stored := Path(plan_file).with_name(STORED)).exists():
        shutil.copytree(stored, output_dir, dirs_exist_ok=True)
    with tempfile.TemporaryDirectory() as copy:
        assert plan.source
        source = unpack(plan.source, Path(plan_file).with_name(ARCHIVE), Path(copy))
        with BatchWriter.create(folder.raw, replace(plan, source=source), environment.detect(source)) as writer:
            batch, target = writer.batch.folder.resolve(), Path(copy_dir, plan.batch_id)
            pin_submitted(source, Path(copy), batch)
            with CopyingProgress(plan, batch, target) if copy_dir else Progress(plan.units) as progress:
                Pool(writer, progress).run()
    return 0


if __name__ == "__main__":
    exit_with(lambda: run(*sys.argv[1:]))
