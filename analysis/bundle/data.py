"""The data that units read: how a bundle lists and packs it, and how a repetition finds it again."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from replab.analysis.bundle import streams
from replab.analysis.bundle.choices import matches
from replab.analysis.bundle.copy import Copy
from replab.analysis.bundle.scanning import secrets_in_text
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import text_blocks
from replab.launchers.execution.stored_inputs import data_files, distinct_inputs, files_of
from replab.launchers.model.errors import require
from replab.launchers.model.secrets import Secrecy, secrecy_of_file
from replab.launchers.model.source import ABSENT
from replab.launchers.provenance.data import FILES_IN, NAMES_IN, DataFiles, files_below, split
from replab.launchers.provenance.hashes import hash_files

#: The bundle's folder for packed data.
DATA = "data-files"


class Listed(TypedDict):
    """One version of a file or folder that units read."""

    #: As `provenance.data` explains it.
    name: str
    sha256: str
    packed: bool
    #: The same place, as reached from the redacted paths in the code and the configs.
    aliases: list[str]


def list_inputs(copy: Copy) -> list[Listed]:
    """With `--with-data`, it also packs the files that the results rest on."""
    inputs: dict[tuple[str, str], Listed] = {}
    for evidence in copy.studies:
        counted = {attempt.data_id for attempt in evidence.all_results}
        for attempt in distinct_inputs(evidence.attempts):
            wanted = copy.choices.with_data and attempt.data_id in counted
            files = files_of(attempt)
            for name, sha256 in _files_read(attempt).items():
                shown = copy.redaction.text(name)
                entry = inputs.setdefault((shown, sha256), Listed(name=shown, sha256=sha256, packed=False, aliases=[]))
                entry["aliases"] = sorted({*entry["aliases"], *_aliases(name, files, copy)})
                if wanted and not entry["packed"]:
                    entry["packed"] = _pack(name, entry, data_files(attempt, name), copy)
    return [inputs[key] for key in sorted(inputs)]


def _files_read(attempt: Attempt) -> dict[str, str]:
    """The attempt's data that lies in files. A name in angle brackets is that of a notebook's variable."""
    return {
        name: version
        for name, version in attempt.data.items()
        if split(name)[0] in ("", NAMES_IN, FILES_IN) and version != ABSENT and not re.match(r"<(?!path-)", name)
    }


def tally(inputs: Sequence[Listed]) -> str:
    return f"{len(inputs)} inputs are listed by hash, of which {sum(entry['packed'] for entry in inputs)} are packed."


def _aliases(name: str, files: DataFiles, copy: Copy) -> Iterator[str]:
    kind, place = split(name)
    path = files.path_of(place) + "/" * place.endswith("/")
    for folder, replacement in copy.paths_in_use.items():
        if f"{path}/".startswith(f"{folder}/"):
            yield kind + copy.redaction.text(replacement + path.removeprefix(folder))


def _pack(name: str, entry: Listed, files: DataFiles, copy: Copy) -> bool:
    """Returns whether all the files of that name are packed."""
    members = _members(name, files)
    if any(copy.choices.leaves_out(os.path.normpath(f"{_stem(name)}/{below}")) for below in members):
        return False
    only_names = name.startswith(NAMES_IN)
    private = [path for path in members.values() if not only_names and secrecy_of_file(path) is not Secrecy.PLAIN]
    copy.withheld |= {path.name for path in private}
    if private and len(private) == len(members):
        return False
    advice = f"or add --leave-out '{Path(split(name)[1]).name}*'"
    now = files.version(name)
    require(now and now.sha256 == entry["sha256"], f"{name} is not as the units read it. Restore it, {advice}")
    for below, path in members.items():
        if path in private:
            continue
        target = Path(os.path.normpath(copy.root / DATA / _portable(_stem(entry["name"])) / below))
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_symlink():
            if not target.samefile(path) and not only_names:
                return False  # An ignored key has led to two files under one name.
        elif only_names:
            target.touch()  # A file that was listed and never read is not given away.
        else:
            fit = matches(path.name, copy.choices.keep) or not _has_secret(path, copy)
            require(fit, f"{path} seems to hold a secret, and data is never edited. Add --keep {path.name}, {advice}")
            target.unlink(missing_ok=True)
            target.symlink_to(path)
    return not private


def _has_secret(path: Path, copy: Copy) -> bool:
    """A secret that is known is looked for in all of the file, and a new one in the start of a text."""
    start = next(text_blocks(path), "") if streams.is_text(path) else ""
    if any(secret not in copy.redaction.kept for _, secret in secrets_in_text(start)):
        return True
    return streams.holds_any(path, copy.redaction.telling_secrets())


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
    attempt: Attempt, inputs: Sequence[Listed], folders: Sequence[Path], search: Path | None
) -> tuple[dict[str, Path], list[str]]:
    """Where the attempt's data lies, in the form that `run_again` takes, and the names that were not found.

    Each name is tried below the `folders`. Failing that, any file below `search` that has its hash will do.
    """
    aliases = {entry["name"]: entry["aliases"] for entry in inputs}
    places: dict[str, Path] = {}
    missing = []
    # Listings come last: they may lie where the files were found, and a file that was read keeps its place.
    for name, sha256 in sorted(_files_read(attempt).items(), key=lambda item: item[0].startswith(NAMES_IN)):
        beside = dict.fromkeys(path.parent for path in places.values()) if name.startswith(NAMES_IN) else ()
        members = _find(name, sha256, data_files(attempt), [*folders, *beside], search)
        if members is None and search and not split(name)[0]:
            hashed = hash_files(list(files_below(str(search))))
            members = next(({".": Path(path)} for path, found in hashed.items() if found.sha256 == sha256), None)
        if members is None:
            missing.append(name)
        for stem in map(_stem, [name, *aliases.get(name, ())]):
            places = {os.path.normpath(Path(stem, below)): path for below, path in (members or {}).items()} | places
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
