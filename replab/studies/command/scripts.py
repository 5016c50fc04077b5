"""Which of a command's words name its program's own files. A lock covers those, and the first names the study."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from replab.launchers.model.errors import InputError, require
from replab.launchers.provenance.tree import is_library
from replab.studies.scripts import Script

SUFFIXES = (".py", ".sh", ".bash", ".R", ".r", ".jl", ".m", ".js", ".pl", ".rb", ".lua")
#: A word after one of these is code, or a module.
NO_FILE_FOLLOWS = ("-c", "-e", "-m")


def scripts_in(words: Sequence[str]) -> list[Script]:
    """Those that exist. A compiled program is one, if the command names it by its path."""
    found = []
    for before, word in zip(["", *words], words, strict=False):
        if before == "-m":
            found += _module(word)
            continue
        is_own_program = not before and "/" in word and not is_installed(word)
        if (word.endswith(SUFFIXES) or is_own_program) and os.path.isfile(word):  # noqa: PTH113
            found.append(Script.of({"__file__": word}))
    return found


def _module(name: str) -> list[Script]:
    if not re.fullmatch(r"[\w.]+", name):
        return []
    path = Path(*name.split("."))
    for file, package in ((path.with_suffix(".py"), name.rpartition(".")[0]), (path / "__main__.py", name)):
        if file.is_file():
            return [Script.of({"__file__": file, "__package__": package})]
    return []


def is_installed(program: str) -> bool:
    """Whether a program lies outside the working directory, or in an environment below it."""
    path = Path(program).absolute()
    return not path.is_relative_to(Path.cwd()) or is_library(str(path)) or (path.parents[1] / "pyvenv.cfg").exists()


def require_program(words: Sequence[str]) -> None:
    program, *arguments = words
    if not shutil.which(program):
        if Path(program).is_file():
            start = (
                "its interpreter before it, as in `python train.py`" if program.endswith(SUFFIXES) else "./ before it"
            )
            raise InputError(f"{program} cannot be started as a program: put {start}, or make it executable")
        require(not re.match(r"\w+=", program), f"no shell sees the command, so put `env` before {program}")
        raise InputError(f"there is no program {program}, neither here nor on the PATH")
    for before, word in zip(words, arguments, strict=False):
        if before in NO_FILE_FOLLOWS or word.startswith("--"):
            return
        if not word.startswith("-"):
            is_script = word.endswith(SUFFIXES) and not scripts_in([program])
            require(
                not is_script or Path(word).is_file(), f"there is no {word} in {Path.cwd()}, where the command runs"
            )
            return
