"""The copies of a study's code: those that a running batch goes on using, and those that the evidence keeps."""

import contextlib
import hashlib
import os
from pathlib import Path

from replab.launchers.evidence.files import flush_to_disk, scratch_of
from replab.launchers.model.source import Source
from replab.launchers.provenance.tree import Tree

CODE_FOLDER = "code"


def pin(source: Source, batch: Path) -> None:
    """Fix the study's file and all that it imports, so that an edit does not reach the batch's later units."""
    tree = Tree.of(source)
    with contextlib.suppress(SyntaxError):  # Each unit will report it.
        for name in tree.reached_from([source.file, *source.by_name]):
            pinned(os.path.abspath(str(tree.find(name))), batch)  # noqa: PTH100


def pinned(path: str, batch: Path, original: str = "") -> bytes:
    """The file as this batch first saw it. A cluster job gives `original`, the copy that was submitted."""
    copy = pinned_copy(path, batch)
    if not copy.exists():
        copy.parent.mkdir(exist_ok=True)
        draft = copy.with_suffix(f".{os.getpid()}")
        changed = Path(original or path).stat().st_mtime_ns
        draft.write_bytes(Path(original or path).read_bytes())
        os.utime(draft, ns=(changed, changed))  # Its size and time tell which version of the file it is.
        if not copy.exists():
            draft.replace(copy)
    return copy.read_bytes()


def pinned_copy(path: str, batch: Path) -> Path:
    return scratch_of(batch) / hashlib.sha256(os.fsencode(path)).hexdigest()


def store_code(batch: Path, contents: dict[str, bytes]) -> None:
    """Put the versions that no batch holds yet into this one. `contents` has each by its SHA-256."""
    # A mark in the scratch folder spares each later unit the search through all batches.
    marks = {digest: scratch_of(batch) / f"{digest}.stored" for digest in contents}
    if not (unmarked := {digest for digest, mark in marks.items() if not mark.exists()}):
        return
    drafts = {
        digest: marks[digest].with_suffix(f".{os.getpid()}") for digest in unmarked - stored_in(batch.parent).keys()
    }
    for digest, draft in drafts.items():
        draft.write_bytes(contents[digest])
    for digest, draft in drafts.items():
        flush_to_disk(draft)
        (batch / CODE_FOLDER).mkdir(exist_ok=True)
        draft.replace(batch / CODE_FOLDER / f"{digest}.py")
    if drafts:
        flush_to_disk(batch / CODE_FOLDER)
    for digest in unmarked:
        marks[digest].touch()


def stored_in(raw: Path) -> dict[str, Path]:
    """Each stored version of a file, by its SHA-256. All end in `.py`, also a shell script or a compiled module."""
    return {path.stem: path for path in raw.glob(f"*/{CODE_FOLDER}/*.py")}
