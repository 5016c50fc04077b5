"""Runs the mirror in a process of its own, so that a slow or broken tracker never holds up the science."""

import contextlib
import gc
import os
import select
import subprocess
import sys
from pathlib import Path
from typing import Self

from replab.launchers.errors import warn
from replab.launchers.evidence.batch import MANIFEST, Batch
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.local.orphans import die_with_parent
from replab.launchers.terminal import say

POLL_SECONDS = 1.0
PATIENCE_SECONDS = 5.0


class Follower:
    """The launch's side. It names each batch that it starts on the process's input, and closes that at the end."""

    def __init__(self, folder: StudyFolder) -> None:
        self.folder = folder
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        command = [sys.executable, "-P", "-m", __name__, str(self.folder.output_dir), self.folder.study]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        return self

    def follow(self, batch_id: str) -> None:
        if self.process and self.process.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.write(f"{batch_id}\n".encode())

    def finish_soon(self) -> None:
        if self.process and self.process.stdin:
            self.process.stdin.close()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        assert self.process
        self.finish_soon()
        try:
            self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            if error_type is None:
                say("MLflow is catching up. It is safe to stop here: `replab sync` does the rest")
                self.process.wait()
        finally:
            self.process.kill()
            self.process.wait()


def _follow(folder: StudyFolder) -> None:
    gc.disable()  # Collecting while MLflow's thousands of modules load costs a third of a second.
    from replab.launchers.tracking.mirror import SweepMirror, catch_up
    from replab.launchers.tracking.mlflow_store import MlflowStore

    gc.freeze()
    gc.enable()
    store = MlflowStore(folder.output_dir, folder.study)
    mirrors: dict[str, SweepMirror] = {}
    batches: dict[Path, Batch] = {}
    launch_runs, first_pass = True, True
    with contextlib.ExitStack() as locks:
        while launch_runs:
            timeout = POLL_SECONDS
            while launch_runs and select.select([0], [], [], timeout)[0]:
                names, timeout = os.read(0, 2**16).decode(), 0
                launch_runs = bool(names)
                for sweep_id in names.split():
                    locks.enter_context(folder.lock(f"mirror-{sweep_id}"))
                    mirrors[sweep_id] = SweepMirror(store, Batch(folder.raw / sweep_id))
            for sweep_id, mirror in mirrors.items():
                if not mirror.run.finished:
                    # Jobs' batches are listed after this check, so a sealed sweep has all of its own.
                    sealed = (folder.raw / sweep_id / MANIFEST).exists()
                    current = [_refreshed(batches, path) for path in sorted(folder.raw.glob(f"{sweep_id}*"))]
                    (mirror.finish if sealed else mirror.update)(current)
            if first_pass or not launch_runs:
                catch_up(store, folder, skip=mirrors)
            first_pass = False


def _refreshed(batches: dict[Path, Batch], path: Path) -> Batch:
    if path not in batches or ((path / MANIFEST).exists() and not batches[path].sealed):
        batches[path] = Batch(path)
    batches[path].refresh()
    return batches[path]


if __name__ == "__main__":
    die_with_parent()
    try:
        _follow(StudyFolder(Path(sys.argv[1]), sys.argv[2]))
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        warn(f"MLflow is not being updated ({cause}). The evidence is unaffected, and `replab sync` catches up")
    os._exit(0)  # Tearing MLflow's modules down takes half a second.
