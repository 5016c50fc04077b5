"""A copy of raw evidence, redacted and sealed anew."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from replab.analysis.bundle.private import assigned_in, named_in
from replab.analysis.bundle.redaction import NAME, SECRET, Redaction, is_among
from replab.launchers.evidence import ledger
from replab.launchers.evidence.batch import ENVIRONMENT, MANIFEST, PLAN, RECORDS, Batch
from replab.launchers.evidence.files import CURVE_FILE, RESULT_FILE, append_lines, files_under, sha256_of, write_json
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.project_copy import stand_ins_for_written
from replab.launchers.model.config import flatten
from replab.launchers.model.errors import require
from replab.launchers.model.secrets import is_secret
from replab.launchers.provenance import watcher
from replab.launchers.provenance.data import WRITTEN_LIST, split
from replab.launchers.provenance.recorder import CODE_FOLDER, stored_in
from replab.launchers.provenance.tree import digests
from replab.launchers.terminal import warn

SHORTEST_NAME = 4


@dataclass(frozen=True)
class Choices:
    """What the user asked of a bundle."""

    leave_out: Sequence[str] = ()
    #: In bytes.
    largest: float = 1e8
    redact: Sequence[str] = ()
    keep: Sequence[str] = ()
    with_data: bool = False

    def leaves_out(self, name: str) -> bool:
        return any(fnmatch(name, glob) or fnmatch(Path(name).name, glob) for glob in self.leave_out)


class Copy:
    """`studies` has the evidence of a study, and of those that it builds on. `root` is the copy's output folder."""

    def __init__(self, studies: Sequence[Evidence], root: Path, choices: Choices) -> None:
        self.studies, self.root, self.choices = studies, root, choices
        self.batches = [batch for evidence in studies for batch in evidence.all_batches]
        cells = [cell for batch in self.batches for cell in batch.plan.cells]
        variables = {name for cell in cells for name in cell.delivery.secrets} - set(choices.keep)
        #: Secrets that units were given, and that cannot be searched for here.
        self.unknown = sorted(variables - set(os.environ))
        known = sorted(variables - set(self.unknown))
        self.redaction = Redaction(list(self._named()), [*choices.redact, *known], choices.keep)
        #: The original SHA-256 of each file that is not here as it was, by its path below `raw`.
        self.redacted: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        #: An identity is a hash of the config, so it follows what is taken out of that.
        self.ids: dict[str, str] = {}
        for batch in self.batches:
            for cell in batch.plan.cells:
                new = replace(cell, **self.redaction.values({"config": cell.config, "implied": cell.implied}))
                if new.id != cell.id:
                    self.ids[cell.id] = new.id
                    self.ids |= {u.id: replace(u, cell=new).id for u in batch.plan.units if u.cell is cell}
        for evidence in studies:
            self._require_same_cells(evidence)
            for path in stored_in(evidence.folder.raw).values():
                self.redaction.text(path.read_text(encoding="utf-8", errors="replace"), names=False)
        self.redaction.values([cell.delivery.exact for cell in cells])
        #: The paths that the code and the configs name, and what takes their place.
        self.paths_in_use = {path: new for path, new in self.redaction.paths.items() if path.count("/") > 1}

    def _named(self) -> Iterator[tuple[str, Any]]:
        """Everything in the evidence that has a name, and so might be known for a secret."""
        for batch in self.batches:
            for name in files_under(batch.folder):
                if (batch.folder / name).stat().st_size <= self.choices.largest:
                    text = (batch.folder / name).read_text(encoding="utf-8", errors="surrogateescape")
                    yield from () if "\0" in text else assigned_in(text, name.endswith(".py"))
            yield from named_in({"command": batch.plan.command})
            cells = [[cell.settings, cell.resources, cell.delivery.variables] for cell in batch.plan.cells]
            yield from named_in([cells, [attempt.facts for attempt in batch.attempts.values()]])
            inputs = [split(name)[1] for attempt in batch.attempts.values() for name in attempt.data]
            yield from named_in([batch.plan.source and batch.plan.source.path, sorted(set(inputs))])

    def _require_same_cells(self, evidence: Evidence) -> None:
        """A setting that tells cells apart is part of the result. Only a path in it may change, as two stay two."""
        study = evidence.folder.study
        same = self.redaction.text(study) == study
        require(same, f"the study's name holds something private. If it may be seen, add --keep {study}")
        values: dict[str, set[str]] = defaultdict(set)
        for cell in evidence.cells.values():
            for key, value in flatten(cell.settings).items():
                values[key].add(json.dumps(value))
        for key in (key for key in values if len(values[key]) > 1):
            after = json.dumps([self.redaction.values(json.loads(value)) for value in sorted(values[key])])
            agreed = is_secret(key) and is_among(key, self.choices.redact)
            other_way = f", or --redact {key} to put a number in each value's place" * is_secret(key)
            require(
                agreed or not (SECRET in after or NAME in after),
                f"{key} tells cells apart, so a bundle does not change it, but it holds a secret, or the name of "
                f"this user or machine. Add --keep {key} if its values may be seen{other_way}",
            )

    def write(self) -> None:
        for evidence in self.studies:
            target = StudyFolder(self.root, evidence.folder.study)
            target.raw.mkdir(parents=True)
            append_lines(target.runs / ledger.LEDGER, list(map(ledger.Line, evidence.removed)))
            for batch in evidence.all_batches:
                self._batch(batch, target.raw / batch.id)
            # A repetition makes these folders, which the code takes for granted.
            names = [name for attempt in evidence.all_results[-1:] for name in stand_ins_for_written(attempt)]
            if names := [name for name in names if self.redaction.text(name) == name]:
                watcher.append(str(target.runs / WRITTEN_LIST), *names)

    def _batch(self, batch: Batch, folder: Path) -> None:
        folder.mkdir()
        names = set(files_under(batch.folder)) - {PLAN, ENVIRONMENT, RECORDS, MANIFEST}
        hashes = {name: self._file(batch, name, folder / name) for name in sorted(names)}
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

    def _file(self, batch: Batch, name: str, target: Path) -> str | None:
        """Its hash in the copy, unless it is left out."""
        source, label = batch.folder / name, f"{batch.id}/{name}"
        own = name.split("/", 2)[2] if name.startswith("attempts/") else ""
        unwanted = self.choices.leaves_out(own) or source.stat().st_size > self.choices.largest
        # Where a secret cannot be searched for, only the files that hold results go in.
        unsafe = self.unknown and own != CURVE_FILE and not own.endswith(".csv")
        optional = own not in ("", RESULT_FILE) and (unwanted or unsafe)
        # A cluster's logs name its nodes, which this machine does not know.
        private = name.startswith("logs/") or self.redaction.text(name) != name
        original = b"" if optional or private else source.read_bytes()
        content = None if optional or private else self._redacted(original, name, own)
        if content is None:
            self.left_out[self.redaction.text(label)] = sha256_of(source)
            return None
        if content != original:
            self.redacted[label] = sha256_of(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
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
                warn("the name of this user or machine is also a word of the code, so it stays in the code")
                redacted = unnamed
        return redacted.encode(errors="surrogateescape")


def readable_name(name: str) -> Path:
    return Path(*(part for part in Path(name).parts if part not in ("..", "/")))
