"""The folder that `hydra.sweep.dir` and `hydra.sweep.subdir` name is a link to the attempt's."""

import os
from pathlib import Path

from replab.launchers.terminal import warn


def link(place: Path, attempt_folder: Path) -> None:
    """It replaces a link to another attempt, and nothing else."""
    try:
        if place.is_symlink() and place.readlink().parent.name == "attempts":
            place.unlink()
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(os.path.relpath(attempt_folder.resolve(), place.parent.resolve()))
    except OSError as error:
        warn(f"{place} is no link to its job's files ({error.strerror}). They are in {attempt_folder}")
