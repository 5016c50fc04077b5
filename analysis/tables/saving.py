"""Writes into a folder of the user's without replacing anything of theirs."""

import contextlib
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from replab.launchers.model.errors import require

#: Holds the hash of each file that replab wrote into the folder.
RECORD = ".replab-written.json"


def save_files(folder: Path, files: Mapping[str, bytes | None]) -> list[Path]:
    """Write all files, or none if one would replace a file that replab did not write, or that was edited since.

    None in place of the content removes an outdated file of replab's.
    """
    require(folder.is_dir() or not folder.exists(), f"{folder} is not a folder")
    hashes: dict[str, str] = {}
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
        hashes = dict(json.loads((folder / RECORD).read_bytes()))

    def is_ours(name: str) -> bool:
        if not (path := folder / name).is_file():
            return False
        return hashes.get(name) == _hash(path.read_bytes())

    new = {name: content for name, content in files.items() if content is not None}
    in_the_way = [name for name in new if (folder / name).exists() and not is_ours(name)]
    theirs = [name for name in in_the_way if (folder / name).is_dir() or (folder / name).read_bytes() != new[name]]
    require(
        not theirs,
        f"nothing was written, because {folder} has {', '.join(theirs)}, which replab did not write or which "
        "you have edited since. Choose another folder, or move that out of the way",
    )
    folder.mkdir(parents=True, exist_ok=True)
    for name in filter(is_ours, files.keys() - new.keys()):
        (folder / name).unlink()
    for name, content in new.items():
        (folder / name).write_bytes(content)
        hashes[name] = _hash(content)
        (folder / RECORD).write_text(json.dumps(hashes, indent=1, sort_keys=True))
    return [folder / name for name in new]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
