"""Checks every raw file, table and report against its recorded hash."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from replab.launchers.evidence.batch import MANIFEST, Batch
from replab.launchers.evidence.files import LITTER, files_under, is_a_report, read_manifest, sha256_of
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.formats import NewerFormatError, upgraded_tables_manifest
from replab.launchers.evidence.ledger import LEDGER, TABLES_MANIFEST
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.errors import EvidenceError


def problems(folder: StudyFolder, evidence: Evidence | None = None) -> list[str]:
    evidence = evidence or Evidence(folder)
    strays = [path for path in sorted(folder.raw.glob("*")) if not path.is_dir() and not LITTER.search(path.name)]
    found = [*(f"added: {path}" for path in strays), *(f"removed: {folder.raw / name}" for name in evidence.removed)]
    for path in folder.batch_folders():
        named = batch_problems(path)
        if evidence.ledger.was_sealed(path.name) and not (path / MANIFEST).exists():
            named.append(f"removed: {path / MANIFEST}")
        found += named or [f"changed: {damage}" for damage in evidence.damage if f"{path} " in damage]
    return list(dict.fromkeys([*found, *_table_problems(folder), *_report_problems(folder)]))


def conflicts(evidence: Evidence) -> list[str]:
    """A line for each unit that has two different results, as it may after a colleague's batches were copied in."""
    return [
        f"conflict: {attempt.unit.name} has another result in batch {other.batch.id}. The earlier one counts. "
        f"`replab diff {attempt.id} {other.id}` compares them, and force=true runs the unit again"
        for attempt in evidence.all_results
        for other in evidence.conflicts_with(attempt)
    ]


def batch_problems(path: Path) -> list[str]:
    batch, unreadable = None, []
    try:
        batch = Batch(path)
    except NewerFormatError:
        raise
    except EvidenceError as error:
        unreadable = [f"unreadable: {error}"]
    if (path / MANIFEST).exists():
        manifest = read_manifest(path / MANIFEST)
        if manifest is None:
            return [f"changed: {path / MANIFEST}"]
        return list(compare_files(path, manifest["files"], MANIFEST)) or unreadable
    ended = [attempt for attempt in batch.attempts.values() if attempt.ended] if batch else []
    return unreadable + [problem for attempt in ended for problem in compare_files(attempt.folder, attempt.files)]


def _table_problems(folder: StudyFolder) -> Iterator[str]:
    path = folder.tables / TABLES_MANIFEST
    if not path.exists():
        yield from [f"removed: {path}"] if files_under(folder.tables) else []
        return
    manifest = read_manifest(path)
    if manifest is None:
        yield f"changed: {path}"
        return
    yield from compare_files(
        folder.tables, {name: table["sha256"] for name, table in manifest["tables"].items()}, path.name
    )
    had_ledger = upgraded_tables_manifest(manifest)["witnessed"] and manifest["source_batches"]
    if had_ledger and not (folder.runs / LEDGER).exists():
        yield f"removed: {folder.runs / LEDGER}"


def _report_problems(folder: StudyFolder) -> Iterator[str]:
    if not folder.report_seal.exists():
        tables = read_manifest(folder.tables / TABLES_MANIFEST)
        if is_a_report(folder.report) and tables and upgraded_tables_manifest(tables)["witnessed"]:
            yield f"added: {folder.report}"
    elif not folder.report.exists():
        yield f"removed: {folder.report}"
    elif sha256_of(folder.report) != folder.report_seal.read_text().strip():
        yield f"changed: {folder.report}"


def compare_files(folder: Path, recorded: Mapping[str, str], manifest_name: str = "") -> Iterator[str]:
    present = set(files_under(folder)) - {manifest_name}
    for name in sorted(present | {name for name in recorded if not LITTER.search(name)}):
        if name not in present:
            yield f"removed: {folder / name}"
        elif name not in recorded:
            yield f"added: {folder / name}"
        elif sha256_of(folder / name) != recorded[name]:
            yield f"changed: {folder / name}"
