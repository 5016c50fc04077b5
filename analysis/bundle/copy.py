"""A copy of raw evidence, redacted and sealed anew."""

import hashlib
import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from replab.analysis.bundle import scanning, streams
from replab.analysis.bundle.choices import Choices, matches
from replab.analysis.bundle.redaction import NAME, SECRET, Redaction, is_among
from replab.launchers.evidence import ledger
from replab.launchers.evidence.batch import ENVIRONMENT, MANIFEST, PLAN, RECORDS, Batch
from replab.launchers.evidence.files import (
    CURVE_FILE,
    RESULT_FILE,
    append_lines,
    files_under,
    sha256_of,
    text_blocks,
    write_json,
)
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.stored_inputs import data_files, distinct_inputs, variables_of
from replab.launchers.model.config import flatten
from replab.launchers.model.errors import require
from replab.launchers.model.secrets import Secrecy, is_hidden, secrecy_of_file
from replab.launchers.provenance.data import split
from replab.launchers.provenance.stored_code import CODE_FOLDER
from replab.launchers.provenance.tree import digests
from replab.launchers.terminal import warn
from replab.launchers.terminal.lists import abridged

#: A batch's own records, which are redacted as JSON.
RECORD_FILES = (PLAN, ENVIRONMENT, RECORDS)


class Copy:
    """`studies` has the evidence of a study, and of those that it builds on. `root` is the copy's output folder."""

    def __init__(self, studies: Sequence[Evidence], root: Path, choices: Choices) -> None:
        self.studies, self.root, self.choices = studies, root, choices
        self.batches = [batch for evidence in studies for batch in evidence.all_batches]
        #: For each batch, whether each of its code's and its units' files goes in.
        self.chosen = {batch.id: self._choose(batch) for batch in self.batches}
        self._require_a_file_for_each_glob()
        hidden = [*choices.redact, *self._secret_variables()]
        self.redaction = Redaction(list(self._named()), list(self._found()), hidden, choices.keep)
        #: The original SHA-256 of each file that is not here as it was, by its path below `raw`.
        self.redacted: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        #: The names of the files that were chosen, and that hold something private which cannot be taken out.
        self.withheld: set[str] = set()
        #: An identity is a hash of the config, so it follows what is taken out of that.
        self.ids = self._new_ids()
        for evidence in studies:
            self._require_same_cells(evidence)
        #: The paths that the code and the configs name, and what takes their place.
        self.paths_in_use = self._paths_in_use()

    def write(self) -> None:
        for evidence in self.studies:
            target = StudyFolder(self.root, evidence.folder.study)
            target.raw.mkdir(parents=True)
            append_lines(target.runs / ledger.LEDGER, list(map(ledger.Line, evidence.removed)))
            for batch in evidence.all_batches:
                self._write_batch(batch, target.raw / batch.id)

    def _choose(self, batch: Batch) -> dict[str, bool]:
        """Whatever is neither code nor a unit's stays out. A cluster's logs name nodes that nobody here knows."""
        names = (name for name in files_under(batch.folder) if name not in (*RECORD_FILES, MANIFEST))
        chosen = {name: _is_code(name) for name in names}
        for name in filter(_own_name, chosen):
            attempt = batch.attempts.get(name.split("/")[1])
            chosen[name] = attempt is not None and self.choices.holds(attempt, _own_name(name))
        return chosen

    def _files(self) -> Iterator[tuple[Batch, str]]:
        for batch in self.batches:
            yield from ((batch, name) for name, goes_in in self.chosen[batch.id].items() if goes_in)

    def _require_a_file_for_each_glob(self) -> None:
        names = sorted({_own_name(name) for chosen in self.chosen.values() for name in chosen} - {""})
        for glob in self.choices.with_files:
            is_matched = any(matches(name, [glob]) for name in names)
            require(is_matched, f"--with-files {glob} matches no file in a unit's folder. There are {abridged(names)}")

    def _secret_variables(self) -> list[str]:
        """Those that units were given. A secret can be taken out of a file only by someone who knows it."""
        given = {name for batch in self.batches for cell in batch.plan.cells for name in cell.delivery.secrets}
        given -= set(self.choices.keep)
        unset = ", ".join(sorted(given - set(os.environ)))
        require(
            not (unset and self.choices.with_files),
            f"the units were given the secret {unset}, which may be in their files. Set it here, so that it can be "
            "searched for, or name it with --keep",
        )
        return sorted(given & set(os.environ))

    def _named(self) -> Iterator[tuple[str, Any]]:
        """All that has a name in the records, which may show it to be a secret, and the paths that they hold."""
        for batch in self.batches:
            yield from scanning.named_in_command(shlex.split(batch.plan.command))
            for cell in batch.plan.cells:
                yield from scanning.named_in([cell.settings, cell.resources, cell.delivery.variables])
            yield from scanning.named_in([attempt.facts for attempt in batch.attempts.values()])
            yield from scanning.named_in(batch.plan.source.path if batch.plan.source else [])
            for attempt in distinct_inputs(batch.attempts.values()):
                yield from variables_of(attempt).items()
                yield from scanning.named_in([split(name)[1] for name in [*attempt.data, *attempt.wrote]])

    def _found(self) -> Iterator[scanning.Secret]:
        """The secrets in all that goes in, and in the project's files of secrets, which a unit may have printed."""
        attempts = [attempt for batch in self.batches for attempt in batch.attempts.values()]
        codes = {attempt.code_id: attempt.code for attempt in attempts}.values()
        code_names = {file["sha256"]: name for code in codes for name, file in code.items()}
        for batch in self.batches:
            yield from scanning.secrets_in_text("\n".join(_texts_on_record(batch)))
        for batch, name in self._files():
            path = batch.folder / name
            if not streams.is_text(path):
                continue
            if _is_code(name):
                text = path.read_text(encoding="utf-8", errors="surrogateescape")
                yield from scanning.secrets_in_code(text, code_names.get(path.stem, path.name))
            else:
                for block in text_blocks(path):
                    yield from scanning.secrets_in_text(block)
        for path in sorted(self._files_near_the_code()):
            if secrecy_of_file(path) is not Secrecy.PLAIN and path.is_file() and os.access(path, os.R_OK):
                yield from scanning.secrets_in_file(path)

    def _files_near_the_code(self) -> set[Path]:
        """The single files that units read, and those in the script's folder and beside the output folder."""
        paths: set[Path] = set()
        folders = {evidence.folder.output_dir.absolute().parent for evidence in self.studies}
        for batch in self.batches:
            for attempt in distinct_inputs(batch.attempts.values()):
                files = data_files(attempt)
                folders.add(Path(files.home))
                paths |= {Path(files.path_of(name)) for name in attempt.data if not split(name)[0]}
        return paths | {path for folder in folders for path in folder.glob("*")}

    def _new_ids(self) -> dict[str, str]:
        ids: dict[str, str] = {}
        for batch in self.batches:
            cells = {}
            for cell in batch.plan.cells:
                new = replace(cell, **self.redaction.values({"config": cell.config, "implied": cell.implied}))
                if new.id != cell.id:
                    cells[cell], ids[cell.id] = new, new.id
            for unit in batch.plan.units:
                if unit.cell in cells:
                    ids[unit.id] = replace(unit, cell=cells[unit.cell]).id
        return ids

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
            before = [json.loads(value) for value in sorted(values[key])]
            after = json.dumps(self.redaction.values(before))
            if SECRET not in after and NAME not in after:
                continue
            is_secret = any(is_hidden(key, str(value)) for value in before)
            other_way = f", or --redact {key} to put a number in each value's place" if is_secret else ""
            require(
                is_secret and is_among(key, self.choices.redact),
                f"{key} tells cells apart, so a bundle does not change it, but it holds a secret, or the name of "
                f"this user or machine. Add --keep {key} if its values may be seen{other_way}",
            )

    def _paths_in_use(self) -> dict[str, str]:
        for batch, name in self._files():
            if _is_code(name) and streams.is_text(batch.folder / name):
                self.redaction.text((batch.folder / name).read_text(encoding="utf-8", errors="replace"), names=False)
        self.redaction.values([cell.delivery.exact for batch in self.batches for cell in batch.plan.cells])
        return {path: new for path, new in self.redaction.paths.items() if path.count("/") > 1}

    def _write_batch(self, batch: Batch, folder: Path) -> None:
        folder.mkdir()
        hashes = {}
        for name, goes_in in self.chosen[batch.id].items():
            label, original = f"{batch.id}/{name}", _recorded_hash(batch, name)
            digest = self._write_file(batch, name, folder / name) if goes_in else None
            if digest is None:
                self.left_out[self.redaction.text(label)] = original
                continue
            hashes[name] = digest
            if digest != original:
                self.redacted[label] = original
        for name in (PLAN, ENVIRONMENT):
            write_json(folder / name, self._json((batch.folder / name).read_text()))
        with (folder / RECORDS).open("w") as records:
            for line in (batch.folder / RECORDS).read_text().split("\n")[:-1]:
                records.write(json.dumps(self._record(line, hashes)) + "\n")
        for name in RECORD_FILES:
            if (original := _recorded_hash(batch, name)) != sha256_of(folder / name):
                self.redacted[f"{batch.id}/{name}"] = original
        with BatchWriter.adopt(folder) as writer:
            writer.seal()

    def _record(self, line: str, hashes: dict[str, str]) -> Any:
        """An attempt's record lists only the files that are here, by their hashes in the copy."""
        record = self._json(line)
        if "files" in record:
            paths = {name: f"attempts/{record['attempt_id']}/{name}" for name in record["files"]}
            record["files"] = {name: hashes[path] for name, path in paths.items() if path in hashes}
        return record

    def _json(self, text: str) -> Any:
        renamed = re.sub(r'(?<=")[0-9a-f]{16}(?=")', lambda match: self.ids.get(match[0], match[0]), text)
        return self.redaction.values(json.loads(renamed))

    def _write_file(self, batch: Batch, name: str, target: Path) -> str | None:
        """Its hash in the copy, or None if it has to be withheld."""
        source = batch.folder / name
        is_text = streams.is_text(source)
        # The lengths and offsets in a binary file would not survive an edit.
        is_searched = not is_text and not matches(_own_name(name), self.choices.keep)
        if self.redaction.text(name) != name or (
            is_searched and streams.holds_any(source, self.redaction.telling_texts())
        ):
            self.withheld.add(_own_name(name) or "compiled code")
            return None
        target.parent.mkdir(parents=True, exist_ok=True)
        if not is_text:
            target.symlink_to(source.absolute())
            return _recorded_hash(batch, name)
        digest = hashlib.sha256()
        with target.open("wb") as file:
            for block in self._redacted_blocks(source, name):
                content = block.encode(errors="surrogateescape")
                file.write(content)
                digest.update(content)
        return digest.hexdigest()

    def _redacted_blocks(self, source: Path, name: str) -> Iterator[str]:
        if _is_code(name):
            yield self._redacted_code("".join(text_blocks(source)))
            return
        for block in text_blocks(source):
            redacted = self.redaction.text(block)
            if redacted != block and _own_name(name) in (RESULT_FILE, CURVE_FILE):
                redacted = "\n".join(map(self._redacted_json_line, block.split("\n")))
            yield redacted

    def _redacted_json_line(self, line: str) -> str:
        try:
            return json.dumps(self._json(line))
        except ValueError:  # It is empty, or was cut off by a kill.
            return self.redaction.text(line)

    def _redacted_code(self, text: str) -> str:
        with_names, redacted = self.redaction.text(text, names=False), self.redaction.text(text)
        if redacted != with_names and _meaning(redacted) != _meaning(with_names):
            warn("the name of this user or machine is also a word of the code, so it stays in the code")
            return with_names
        return redacted


def _texts_on_record(batch: Batch) -> Iterator[str]:
    """The values alone, since the names of replab's own fields say nothing of secrets."""
    records = [batch.plan.to_json(), batch.environment, batch.described, batch.job_events]
    causes = [[attempt.cause, attempt.facts] for attempt in batch.attempts.values()]
    yield from dict.fromkeys(value for _, value in scanning.named_in([records, causes]) if isinstance(value, str))


def _is_code(name: str) -> bool:
    return name.startswith(f"{CODE_FOLDER}/")


def _own_name(name: str) -> str:
    """Of a batch's file: its path below its attempt's folder. It is empty for any other file."""
    parts = name.split("/", 2)
    return parts[2] if parts[0] == "attempts" and len(parts) == 3 else ""


def _recorded_hash(batch: Batch, name: str) -> str:
    return batch.manifest["files"][name] if batch.manifest else sha256_of(batch.folder / name)


def _meaning(code: str) -> str:
    return digests(code.encode(errors="surrogateescape"))["fingerprint"]
