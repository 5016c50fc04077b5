"""The data that units read: how a bundle lists and packs it, and how a repetition finds it again."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from replab.analysis.bundle.copy import Copy
from replab.analysis.bundle.private import assigned_in
from replab.launchers.evidence.batch import Attempt
from replab.launchers.execution.project_copy import data_files
from replab.launchers.model.errors import require
from replab.launchers.model.secrets import holds_secret
from replab.launchers.provenance.data import NAMES_IN, DataFiles, files_below, split
from replab.launchers.provenance.hashes import hash_files

#: The bundle's folder for packed data.
DATA = "data-files"
#: In bytes. Only so much of each file of data is searched for secrets.
SEARCHED = 10**6


class Input(TypedDict):
    """One version of a file or folder that units read."""

    #: As `provenance.data` explains it.
    name: str
    sha256: str
    packed: bool
    #: The same place, as reached from the redacted paths in the code and the configs.
    aliases: list[str]


def list_inputs(copy: Copy) -> list[Input]:
    """With `--with-data`, it also packs the files that the results rest on."""
    inputs: dict[tuple[str, str], Input] = {}
    for evidence in copy.studies:
        counted = {attempt.data_id for attempt in evidence.all_results}
        for attempt in {(a.data_id, a.unit.cell.id): a for a in evidence.attempts if a.data}.values():
            files, wanted = data_files(attempt), copy.choices.with_data and attempt.data_id in counted
            for name, sha256 in attempt.data.items():
                shown = copy.redaction.text(name)
                entry = inputs.setdefault((shown, sha256), Input(name=shown, sha256=sha256, packed=False, aliases=[]))
                if not name.startswith("<"):  # Such a name is that of a notebook's variable.
                    entry["aliases"] = sorted({*entry["aliases"], *_aliases(name, files, copy)})
                    if wanted and not entry["packed"]:
                        entry["packed"] = _pack(name, entry, data_files(attempt, name), copy)
    return [inputs[key] for key in sorted(inputs)]


def tally(inputs: Sequence[Input]) -> str:
    return f"{len(inputs)} inputs are listed by hash, of which {sum(entry['packed'] for entry in inputs)} are packed."


def _aliases(name: str, files: DataFiles, copy: Copy) -> Iterator[str]:
    kind, place = split(name)
    path = files.path_of(place) + "/" * place.endswith("/")
    for folder, replacement in copy.paths_in_use.items():
        if f"{path}/".startswith(f"{folder}/"):
            yield kind + copy.redaction.text(replacement + path.removeprefix(folder))


def _pack(name: str, entry: Input, files: DataFiles, copy: Copy) -> bool:
    members = _members(name, files)
    if any(copy.choices.leaves_out(os.path.normpath(f"{_stem(name)}/{below}")) for below in members):
        return False
    advice = f"or add --leave-out '{Path(split(name)[1]).name}*'"
    now = files.version(name)
    require(now and now.sha256 == entry["sha256"], f"{name} is not as the units read it. Restore it, {advice}")
    for below, path in members.items():
        target = Path(os.path.normpath(copy.root / DATA / _portable(_stem(entry["name"])) / below))
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_symlink():
            if not target.samefile(path) and not name.startswith(NAMES_IN):
                return False  # An ignored key has led to two files under one name.
        elif name.startswith(NAMES_IN):
            target.touch()  # A file that was listed and never read is not given away.
        else:
            fit = path.name in copy.redaction.kept or not _has_secret(path, copy)
            require(fit, f"{path} seems to hold a secret, and data is never edited. Add --keep {path.name}, {advice}")
            target.unlink(missing_ok=True)
            target.symlink_to(path)
    return True


def _has_secret(path: Path, copy: Copy) -> bool:
    with path.open("rb") as file:
        text = file.read(SEARCHED).decode(errors="surrogateescape")
    named = (value for key, value in assigned_in(text, is_python=False) if holds_secret(key, value))
    return bool({*named, *copy.redaction.secret.findall(text)} - copy.redaction.kept)


def _portable(place: str) -> str:
    """A path that stays inside a folder, and that any system can unpack."""
    return "/".join("_up" if part == ".." else re.sub(r"[<>${}]", "", part) for part in place.split("/") if part)


def _stem(name: str) -> str:
    """The file, or the folder before any glob."""
    kind, place = split(name)
    return re.sub(r"[^/]*([*?\[].*)?$", "", place) if kind else place


def _members(name: str, files: DataFiles) -> dict[str, Path]:
    """By their paths from the name's stem."""
    stem = files.path_of(_stem(name))
    return {os.path.relpath(path, stem): Path(path) for path in files.members(name) if Path(path).is_file()}


def locate(
    attempt: Attempt, inputs: Sequence[Input], folders: Sequence[Path], search: Path | None
) -> tuple[dict[str, Path], list[str]]:
    """Where the attempt's data lies, in the form that `run_again` takes, and the names that were not found.

    Each name is tried below the `folders`. Failing that, any file below `search` that has its hash will do.
    """
    aliases = {entry["name"]: entry["aliases"] for entry in inputs}
    places: dict[str, Path] = {}
    missing = []
    # Listings come first, so that a file that was read takes the place of its bare name.
    for name, sha256 in sorted(attempt.data.items(), key=lambda item: not item[0].startswith(NAMES_IN)):
        members = _find(name, sha256, data_files(attempt), folders, search)
        if members is None and search and not split(name)[0]:
            hashed = hash_files(list(files_below(str(search))))
            members = next(({".": Path(path)} for path, found in hashed.items() if found.sha256 == sha256), None)
        if members is None:
            missing.append(name)
        for stem in map(_stem, [name, *aliases.get(name, ())]):
            places |= {os.path.normpath(Path(stem, below)): path for below, path in (members or {}).items()}
    return places, missing


def _find(
    name: str, sha256: str, files: DataFiles, folders: Sequence[Path], search: Path | None
) -> Mapping[str, Path] | None:
    """The reviewer may have the project's folder, or any folder on the way to the data."""
    (kind, place), stem = split(name), _stem(name)
    parts = _portable(stem).split("/")
    tried = [folder.joinpath(*parts[start:]) for folder in folders for start in range(len(parts))]
    for path in [*tried, search] if search else tried:
        there = kind + str(path) + ("/" + place.removeprefix(stem) if kind else "")
        if (found := files.version(there)) and found.sha256 == sha256:
            return _members(there, files)
    return None
