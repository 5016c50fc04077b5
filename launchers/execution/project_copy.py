"""The copy of a project in which a repetition runs, with the attempt's own code in the place of today's."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.execution.overlay import Overlay
from replab.launchers.execution.stored_inputs import (
    files_of,
    folder_of,
    launch_directory,
    stored_file,
    variables_of,
    way_to_script,
)
from replab.launchers.model.config import map_text
from replab.launchers.model.errors import InputError
from replab.launchers.model.source import Source, same_meaning
from replab.launchers.model.units import Cell
from replab.launchers.provenance.data import texts_in
from replab.launchers.provenance.places import CACHE_VARIABLES
from replab.launchers.provenance.tree import ARITHMETIC, Tree, digests, is_library

#: A path that does not start from the working directory, alone or as the value of a program's option.
ABSOLUTE = re.compile(r"(?P<option>[-+\w.]+=)?(?P<path>~?/.+)")


class WritesOutsideError(InputError):
    """A repetition would write to the user's files."""


class ProjectCopy(NamedTuple):
    source: Source
    #: The working directory that stands for the launch's.
    directory: Path
    #: The attempt's cell, and some environment variables, with paths that lead into the copy.
    cell: Cell
    variables: dict[str, str]
    #: The folders outside the copy that a repetition may write to.
    writable: list[Path]


def copy_of_project(attempt: Attempt, source: Source, scratch: Path) -> ProjectCopy:
    """Of the project as it is now. All that is not copied can be read through links."""
    overlay, files = Overlay(scratch / "copy"), files_of(attempt, source)
    directory, home = launch_directory(source), Path(files.home)
    projects = [str(folder) for folder in (directory, home) if folder != Path("/")]
    writable = _folders_of_tools(projects)
    written = [files.path_of(name) for name in attempt.wrote]
    written = [path for path in written if not _lies_in(path, writable)]
    #: The folders and files that the config or a variable names, and that are led into the copy.
    led: list[str] = []

    def into_copy(text: str) -> str:
        match = ABSOLUTE.fullmatch(text)
        path = os.path.normpath(os.path.expanduser(match["path"])) if match else ""  # noqa: PTH111
        if not match or not (_lies_in(path, projects) or any(_lies_in(other, [path]) for other in written)):
            return text
        led.append(path)
        return f"{match['option'] or ''}{overlay.of(path)}" + ("/" if text.endswith("/") else "")

    cell = _with_texts(attempt.unit.cell, into_copy)
    variables = {name: into_copy(os.environ[name]) for name in variables_of(attempt) if name in os.environ}
    variables = {name: value for name, value in variables.items() if value != os.environ[name]}
    texts = [json.dumps(cell.delivery.exact), *_code_texts(attempt, source)]
    for path in written:
        is_far = files.name_of(path).startswith(("/", "~")) and not _lies_in(path, led)
        if is_far or any(spells_out(text, path) for text in texts):
            raise _writes_outside(attempt, path)

    overlay.show(overlay.root, Path("/"))
    for folder in dict.fromkeys(projects):
        overlay.copy_near(overlay.of(folder), passed_over=[overlay.of(folder_of(attempt).output_dir)])
    for path in written:
        overlay.own(overlay.of(path))
    search_path = [str(overlay.of(entry)) for entry in source.path]
    source = replace(source, path=search_path, behind=[str(overlay.of(entry)) for entry in source.behind])
    if entries := os.environ.get("PYTHONPATH"):  # For the programs that the unit starts.
        variables["PYTHONPATH"] = os.pathsep.join(map(into_copy, entries.split(os.pathsep)))
    source = _with_stored_code(attempt, source, overlay)
    return ProjectCopy(source, overlay.real_folder(overlay.of(directory)), cell, variables, writable)


def copy_from_parts(attempt: Attempt, source: Source, data: Mapping[str, Path], scratch: Path) -> ProjectCopy:
    """Of a project that is not here, from its stored code and from `data`, which has the file for each name.

    Where the attempt's data is not on record, the copy shows what lies in the working directory.
    """
    overlay, writable = Overlay(scratch / "copy"), _folders_of_tools([str(Path.cwd())])
    home, directory = _lay_out_folders(source, [*attempt.code, *data, *attempt.wrote], overlay)
    if not attempt.records_data:
        overlay.show(directory, Path.cwd())
    for name, path in data.items():
        if not name.startswith(("/", "~")):
            overlay.link(home / name, path)
    for name in attempt.wrote:
        if not name.startswith(("/", "~")):
            overlay.own(home / name)
        elif not _lies_in(name, writable):
            raise _writes_outside(attempt, name)
    # What lay below an ignored key's path now lies in a folder that is named after the key.
    keyed = {text: home / f"${{{key}}}" for key, text in texts_in(attempt.unit.cell.resources)}
    keyed = {text: path for text, path in keyed.items() if os.path.lexists(path)}
    moved = {text: str(path.rename(home / f"data-{number}")) for number, (text, path) in enumerate(keyed.items())}
    cell = _with_texts(attempt.unit.cell, lambda text: moved.get(text, text))
    source = _with_stored_code(attempt, replace(source, path=[str(home), str(directory)], behind=[]), overlay)
    return ProjectCopy(source, directory, cell, {}, writable)


def spells_out(text: str, path: str) -> bool:
    """Whether code or a config names an absolute path, or a folder above it that is not at the very top."""
    home = str(Path.home())
    spellings = [path, "~" + path.removeprefix(home)] if _lies_in(path, [home]) else [path]
    for spelled in spellings:
        start = "/".join(spelled.split("/")[: 2 if spelled.startswith("~") else 3])
        for match in re.finditer(rf"(?<![\w.]){re.escape(start)}", text):
            rest = text[match.start() : match.start() + len(spelled) + 1]
            shared = os.path.commonprefix([rest, spelled])  # noqa: RUF071
            if not re.match(r"[\w./-]", rest[len(shared) :]):
                return True
    return False


def _writes_outside(attempt: Attempt, path: str) -> WritesOutsideError:
    return WritesOutsideError(
        f"attempt {attempt.id} wrote to {path} by an absolute path, which a copy of the project cannot take in. "
        "A repetition never changes your files. To run the unit again in place, launch it with force=true"
    )


def _lies_in(path: str, folders: Iterable[str | Path]) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in folders)


def _folders_of_tools(projects: list[str]) -> list[Path]:
    """Where libraries keep their caches and temporary files, unless the project lies there too."""
    hidden = [folder for folder in Path.home().glob(".*") if folder.is_dir()]
    caches = [Path(os.environ[name]) for name in CACHE_VARIABLES if os.environ.get(name)]
    folders = [*hidden, *caches, Path(tempfile.gettempdir()), *map(Path, ("/tmp", "/var/tmp", "/dev", "/proc"))]
    return [folder for folder in folders if not any(_lies_in(project, [folder.resolve()]) for project in projects)]


def _with_texts(cell: Cell, change: Callable[[str], str]) -> Cell:
    """The same cell, whose units get other texts. Its identity stays."""
    cell = cell.delivering(exact=map_text(cell.delivered, change), variables=map_text(cell.delivery.variables, change))
    return replace(cell, resources=map_text(cell.resources, change))


def _lay_out_folders(source: Source, names: Iterable[str], overlay: Overlay) -> tuple[Path, Path]:
    """The script's folder and the working directory, placed as in the launch. `_` is a folder of unknown name."""
    way = way_to_script(source)
    down = [part for part in way if part not in ("..", "/")]
    highest = max((name.count("../") for name in names), default=0)
    top = overlay.root.joinpath(*["_"] * (highest - len(down)))
    home = overlay.real_folder(top.joinpath(*down))
    directory = overlay.real_folder(top.joinpath(*["_"] * way.count("..")))
    (top / ".project-root").touch()  # Many scripts find their project by this file, which none of them opens.
    return home, directory


def _files_of_code(attempt: Attempt) -> list[str]:
    """A notebook's functions travel in its pickle, and replab's own arithmetic cannot be exchanged."""
    return [name for name in attempt.code if not name.startswith(("<", ARITHMETIC))]


def _as_it_ran(attempt: Attempt, name: str, present: Path | None) -> Path:
    """The present file will do while it means the same, also where the batch that stores it is not here."""
    if present and same_meaning(digests(present.read_bytes(), name), attempt.code[name]):
        return present
    return stored_file(attempt, name)


def _code_texts(attempt: Attempt, source: Source) -> list[str]:
    tree = Tree.of(source)
    paths = (_as_it_ran(attempt, name, tree.find(name)) for name in _files_of_code(attempt))
    return [path.read_text(encoding="utf-8", errors="replace") for path in paths]


def _with_stored_code(attempt: Attempt, source: Source, overlay: Overlay) -> Source:
    """Writes each file where the source's search path, which leads into the overlay, finds it."""
    tree, home = Tree.of(source), Path(source.path[0])
    ahead = []
    for name in _files_of_code(attempt):
        present = tree.find(name)
        origin = _as_it_ran(attempt, name, present)
        place = home / name if present is None else Path(os.path.normpath(present))
        if not place.is_relative_to(overlay.root) or is_library(str(place)):
            if origin == present:
                continue
            # It is installed like a library. The rest of its package may hold files that are not code.
            package = Path(name).parts[0]
            if not (home / package).exists():
                overlay.link(home / package, Path(str(place).removesuffix(name), package))
            place = home / name
        content = origin.read_bytes()
        target = overlay.remove(place)
        target.write_bytes(content)
        target.chmod(0o755)  # It may be a script that the unit runs.
        ahead.append(str(place).removesuffix(f"/{name}"))
    # No search path leads to a package from `pip install -e`: a finder does, and it knows only the original.
    packages = {Path(name).parent for name in attempt.code if name.startswith("../") and name.endswith("/__init__.py")}
    holders = sorted(os.path.normpath(home / top.parent) for top in packages if top.parent not in packages)
    behind = [entry for entry in source.behind if entry not in ahead]
    return replace(source, path=[*source.path, *holders], behind=behind)
