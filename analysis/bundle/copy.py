"""A copy of raw evidence, redacted and sealed anew."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from replab.analysis.bundle.redaction import Redaction
from replab.launchers.evidence import ledger
from replab.launchers.evidence.batch import ENVIRONMENT, MANIFEST, PLAN, RECORDS, Batch
from replab.launchers.evidence.files import CURVE_FILE, RESULT_FILE, files_under, sha256_of, write_json
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.model.units import Unit
from replab.launchers.provenance.recorder import CODE_FOLDER
from replab.launchers.provenance.tree import digests
from replab.launchers.terminal import warn

SHORTEST_NAME = 4


class Copy:
    def __init__(self, evidence: Evidence, target: StudyFolder, leave_out: Sequence[str], largest: float) -> None:
        self.evidence, self.target, self.leave_out, self.largest = evidence, target, leave_out, largest
        self.batches = [*evidence.batches, *evidence.repeats]
        self.redaction = Redaction(batch.plan.to_json() for batch in self.batches)
        #: The original SHA-256 of each file that is not here as it was, by its path below `raw`.
        self.redacted: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        #: An identity is a hash of the config, so it follows a path that is taken out of that.
        self.ids: dict[str, str] = {}
        for batch in self.batches:
            for cell in batch.plan.cells:
                new = replace(cell, **self.redaction.values({"config": cell.config, "implied": cell.implied}))
                if new.id != cell.id:
                    self.ids[cell.id] = new.id
                    self.ids |= {u.id: Unit(new, u.seed).id for u in batch.plan.units if u.cell is cell}

    def write(self) -> None:
        self.target.raw.mkdir(parents=True)
        ledger.append(self.target.runs / ledger.LEDGER, [{"batch_id": b, "seal": None} for b in self.evidence.removed])
        for batch in self.batches:
            self._batch(batch)

    def _batch(self, batch: Batch) -> None:
        folder = self.target.raw / batch.id
        folder.mkdir()
        names = set(files_under(batch.folder)) - {PLAN, ENVIRONMENT, RECORDS, MANIFEST}
        hashes = {name: self._file(batch, name) for name in sorted(names)}
        for name in (PLAN, ENVIRONMENT):
            write_json(folder / name, self._json((batch.folder / name).read_text()))
        records = [self._json(line) for line in (batch.folder / RECORDS).read_text().split("\n")[:-1]]
        for record in (record for record in records if "files" in record):
            now = {name: hashes.get(f"attempts/{record['attempt_id']}/{name}") for name in record["files"]}
            record["files"] = {name: digest for name, digest in now.items() if digest}
        (folder / RECORDS).write_text("".join(json.dumps(record) + "\n" for record in records))
        for name in (PLAN, ENVIRONMENT, RECORDS):
            if (original := sha256_of(batch.folder / name)) != sha256_of(folder / name):
                self.redacted[f"{batch.id}/{name}"] = original
        with BatchWriter.adopt(folder) as writer:
            writer.seal()

    def _json(self, text: str) -> Any:
        renamed = re.sub(r'(?<=")[0-9a-f]{16}(?=")', lambda match: self.ids.get(match[0], match[0]), text)
        return self.redaction.values(json.loads(renamed))

    def _file(self, batch: Batch, name: str) -> str | None:
        """Its hash in the copy, unless it is left out."""
        source, label = batch.folder / name, f"{batch.id}/{name}"
        own = name.split("/", 2)[2] if name.startswith("attempts/") else ""
        chosen = any(fnmatch(own, glob) or fnmatch(source.name, glob) for glob in self.leave_out)
        optional = own not in ("", RESULT_FILE) and (chosen or source.stat().st_size > self.largest)
        # A cluster's logs name its nodes, which this machine does not know.
        private = name.startswith("logs/") or self.redaction.text(name) != name
        original = b"" if optional or private else source.read_bytes()
        content = None if optional or private else self._redacted(original, name, own)
        if content is None:
            self.left_out[self.redaction.text(label)] = sha256_of(source)
            return None
        if content != original:
            self.redacted[label] = sha256_of(source)
        (self.target.raw / label).parent.mkdir(parents=True, exist_ok=True)
        (self.target.raw / label).write_bytes(content)
        return hashlib.sha256(content).hexdigest()

    def _redacted(self, content: bytes, name: str, own: str) -> bytes | None:
        text = content.decode(errors="surrogateescape")
        if b"\0" in content:
            # Its lengths and offsets would not survive an edit. Short words turn up in any bytes by chance.
            runs = "\n".join(re.findall(r"[ -~]{8,}", text))
            named = any(len(name) >= SHORTEST_NAME for name in self.redaction.name.findall(runs))
            return None if named or self.redaction.text(runs, names=False) != runs else content
        redacted = self.redaction.text(text)
        if redacted != text and own in (RESULT_FILE, CURVE_FILE):
            redacted = "".join(json.dumps(self._json(line)) + "\n" for line in text.split("\n")[:-1])
        elif redacted != text and name.startswith(f"{CODE_FOLDER}/"):
            unnamed = self.redaction.text(text, names=False)
            if len({digests(t.encode(errors="surrogateescape"))["fingerprint"] for t in (redacted, unnamed)}) > 1:
                warn("the code uses the user's or the host's name as a word of its own, which stays in the bundle")
                redacted = unnamed
        return redacted.encode(errors="surrogateescape")


def readable_name(name: str) -> Path:
    return Path(*(part for part in Path(name).parts if part not in ("..", "/")))
