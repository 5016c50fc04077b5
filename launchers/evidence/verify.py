"""Checks every raw file and table against its recorded hash."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from replab.launchers.errors import EvidenceError
from replab.launchers.evidence.batch import MANIFEST, Batch
from replab.launchers.evidence.files import files_under, sha256_of
from replab.launchers.evidence.plan import NewerFormatError
from replab.launchers.evidence.store import TABLES_MANIFEST, StudyFolder
from replab.launchers.units import Config, fingerprint


def problems(folder: StudyFolder) -> list[str]:
    found = [f"added: {path}" for path in sorted(folder.raw.glob("*")) if not path.is_dir()]
    for path in folder.batch_folders():
        found += batch_problems(path)
    return list(dict.fromkeys([*found, *_table_problems(folder)]))


def batch_problems(path: Path) -> list[str]:
    batch, unreadable = None, []
    try:
        batch = Batch(path)
    except NewerFormatError:
        raise
    except EvidenceError as error:
        unreadable = [f"unreadable: {error}"]
    if (path / MANIFEST).exists():
        manifest = _read_manifest(path / MANIFEST)
        if manifest is None:
            return [f"changed: {path / MANIFEST}"]
        return list(_compare(path, manifest["files"], MANIFEST)) or unreadable
    ended = [attempt for attempt in batch.attempts.values() if attempt.ended] if batch else []
    return unreadable + [problem for attempt in ended for problem in _compare(attempt.folder, attempt.files)]


def _table_problems(folder: StudyFolder) -> Iterator[str]:
    path = folder.tables / TABLES_MANIFEST
    if not path.exists():
        yield from [f"removed: {path}"] if files_under(folder.tables) else []
        return
    manifest = _read_manifest(path)
    if manifest is None:
        yield f"changed: {path}"
        return
    yield from _compare(folder.tables, {name: table["sha256"] for name, table in manifest["tables"].items()}, path.name)
    for source in manifest["source_batches"]:
        batch = folder.raw / source["batch_id"]
        if not batch.exists():
            yield f"removed: {batch}"
        elif source["seal"] and not (batch / MANIFEST).exists():
            yield f"removed: {batch / MANIFEST}"
        elif source["seal"] and (_read_manifest(batch / MANIFEST) or {}).get("sha256") != source["seal"]:
            yield f"changed: {batch / MANIFEST}"


def _read_manifest(path: Path) -> Config | None:
    """A manifest's content, if it still matches the hash that it carries."""
    try:
        manifest = json.loads(path.read_bytes())
        content = {key: value for key, value in manifest.items() if key != "sha256"}
        return manifest if manifest["sha256"] == fingerprint(content) else None
    except (ValueError, KeyError, AttributeError):
        return None


def _compare(folder: Path, recorded: Mapping[str, str], manifest_name: str = "") -> Iterator[str]:
    present = set(files_under(folder)) - {manifest_name}
    for name in sorted(present | set(recorded)):
        if name not in present:
            yield f"removed: {folder / name}"
        elif name not in recorded:
            yield f"added: {folder / name}"
        elif sha256_of(folder / name) != recorded[name]:
            yield f"changed: {folder / name}"
