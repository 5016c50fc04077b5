"""The append-only list of a study's batches, which tells when one was removed, or changed and sealed again."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from replab.launchers.evidence.batch import RECORDS, Batch
from replab.launchers.evidence.files import flush_to_disk, read_manifest, sha256_of
from replab.launchers.model.config import Json

LEDGER = "batches.jsonl"
TABLES_MANIFEST = "MANIFEST.json"


class Ledger:
    def __init__(self, runs: Path) -> None:
        self.path = runs / LEDGER
        self.written = list(_lines(self.path))
        #: For each batch, the first seal that was seen, or None. The tables' manifest is a witness too.
        self.seals: dict[str, Json] = {}
        for entry in [*self.written, *_sources_of_tables(runs)]:
            if not self.seals.get(entry["batch_id"], {}).get("seal"):
                self.seals[entry["batch_id"]] = entry

    def objection(self, batch: Batch) -> str:
        first = self.seals.get(batch.id, {})
        if not first.get("seal"):
            return ""
        if batch.manifest:
            return "" if batch.manifest["sha256"] == first["seal"] else f"{batch.folder} was changed and sealed again"
        # Without its manifest, a batch with the very same records may be sealed again.
        same = first.get("records") == sha256_of(batch.folder / RECORDS)
        return "" if same else f"{batch.folder} was sealed, and has lost its manifest or been changed since"

    def removed(self, present: set[str]) -> list[str]:
        return sorted(self.seals.keys() - present)

    def enrol(self, batches: list[Batch]) -> None:
        """Append whatever is news: these batches, and what only the tables knew."""
        known = {(entry["batch_id"], entry["seal"]) for entry in self.written}
        entries = [*self.seals.values(), *map(_entry, batches)]
        news = list({key: e for e in entries if (key := (e["batch_id"], e["seal"])) not in known}.values())
        append(self.path, news)
        self.written += news


def note(batch: Batch) -> None:
    append(batch.folder.parent.parent / LEDGER, [_entry(batch)])


def append(path: Path, entries: list[Json]) -> None:
    if entries:
        with path.open("ab+", buffering=0) as file:
            file.seek(max(0, file.tell() - 1))
            after_torn_line = b"" if file.read() in (b"", b"\n") else b"\n"
            file.write(after_torn_line + "".join(json.dumps(entry) + "\n" for entry in entries).encode())
        flush_to_disk(path)


def _entry(batch: Batch) -> Json:
    sealed = {"seal": batch.manifest["sha256"], "records": batch.manifest["files"][RECORDS]} if batch.manifest else {}
    return {"batch_id": batch.id, "seal": None} | sealed


def _lines(path: Path) -> Iterator[Json]:
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with contextlib.suppress(ValueError, KeyError, TypeError):  # Half a line, from a kill.
            entry = json.loads(line)
            yield {**entry, "batch_id": entry["batch_id"], "seal": entry["seal"]}


def _sources_of_tables(runs: Path) -> list[Json]:
    manifest = read_manifest(runs / "tables" / TABLES_MANIFEST) or {}
    return [{key: source[key] for key in ("batch_id", "seal")} for source in manifest.get("source_batches", [])]
