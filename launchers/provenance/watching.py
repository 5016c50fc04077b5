"""How a fork server and a unit's process come to be watched, by the kernel where it allows that and else by Python."""

import contextlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from replab.launchers.evidence.files import replacing
from replab.launchers.provenance import watcher
from replab.launchers.provenance.events import Use, journal_of

if sys.platform == "linux":
    from replab.launchers.provenance.tracer import fork_traced


@cache
def python_watcher() -> watcher.PythonWatcher:
    """That of this process. The first call starts it."""
    return watcher.PythonWatcher()


def watch_imports() -> None:
    """In a fork server, before it imports what its units share. What that reads counts for each of them."""
    python_watcher().watch_files()


def watch_unit(folder: Path, watch: str) -> bool:
    """In the process of the attempt with this folder, before any of the user's code. `watch` is the launcher's key.

    Returns whether the kernel watches. If so it returns in a child, while the calling process stays behind as the
    tracer, and ends as that child does.
    """
    journal, in_python = journal_of(folder), python_watcher()
    in_python.sees_files = False
    site = _site_for_children(journal.parent)
    is_traced = sys.platform == "linux" and watch == "auto" and fork_traced(str(journal))
    in_python.write_to(str(journal))
    if not is_traced:
        in_python.note(Use.BEGAN, "python")
        in_python.watch_files()
        in_python.watch_looks()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
    os.environ[watcher.VARIABLE] = f"{'kernel' if is_traced else 'python'}\n{journal}"
    return is_traced


def _site_for_children(scratch: Path) -> str:
    """A folder whose `sitecustomize` starts the watcher in each Python process that a unit starts."""
    copy = scratch / "site" / "sitecustomize.py"
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        with replacing(copy) as draft:
            draft.write_bytes(Path(watcher.__file__).read_bytes())
    return str(copy.parent)


def note_input(path: str | os.PathLike[str]) -> None:
    """Count a file, a folder or a glob as data of the unit that this process belongs to."""
    if journal := os.environ.get(watcher.VARIABLE, "").partition("\n")[2]:
        with open(journal, "ab", buffering=0) as file:  # noqa: PTH123
            watcher.Journal(file.write).note(Use.DECLARED, os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For replab's own work inside a unit. The unit's other threads are still watched."""
    os.access(watcher.PAUSE, os.F_OK)
    try:
        yield
    finally:
        os.access(watcher.RESUME, os.F_OK)
