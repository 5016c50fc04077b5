"""Writes a bundle. The same evidence gives the same bytes."""

import contextlib
import io
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from replab.analysis import judging
from replab.analysis.bundle.copy import Copy, readable_name
from replab.analysis.frames import open_evidence
from replab.analysis.publish import publish
from replab.launchers.evidence.files import files_under, move_into_place, sha256_of, write_json
from replab.launchers.evidence.plan import FORMAT
from replab.launchers.evidence.store import LOCK_COPY, Evidence, StudyFolder
from replab.launchers.evidence.verify import batch_problems
from replab.launchers.model.config import fingerprint
from replab.launchers.model.errors import EvidenceError, InputError, require
from replab.launchers.planning.study import installed_for
from replab.launchers.provenance.recorder import stored_in
from replab.launchers.terminal import say

INDEX = "BUNDLE.json"
MOST_BYTES, MOST_FILES = 4 * 10**9, 500_000
LIMITS = f"a bundle is limited to {MOST_BYTES // 10**9} GB and {MOST_FILES:,} files, unpacked"


def pack(output_dir: Path, study: str | None, out: Path, leave_out: Sequence[str], largest: float) -> None:
    require(out.parent.is_dir() and not out.is_dir(), f"--out {out} is not a file in a folder that exists")
    evidence = open_evidence(output_dir, study)
    evidence.require_intact()
    require(not evidence.live, "a sweep is still running, or has jobs to collect: bundle it when it has ended")
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".bundle-") as scratch:
        for batch in (*evidence.batches, *evidence.repeats):
            if damage := batch_problems(batch.folder):
                raise EvidenceError(f"{damage[0]}; `replab verify` lists all damage")
        root = Path(scratch, "root")
        copy = Copy(evidence, StudyFolder(root, evidence.folder.study), leave_out, largest)
        copy.write()
        _derive(evidence, copy)
        names = [name for name in files_under(root) if not {".locks", ".staging"} & set(name.split("/")[:3])]
        fits = len(names) < MOST_FILES and sum((root / name).stat().st_size for name in names) < MOST_BYTES
        require(fits, f"{LIMITS}: use --leave-out or --largest")
        index = {
            "format": FORMAT,
            "study": copy.target.study,
            "files": {name: sha256_of(root / name) for name in names},
            "left_out": copy.left_out,
            "redacted": copy.redacted,
            "original_seals": {batch.id: batch.manifest and batch.manifest["sha256"] for batch in copy.batches},
            "lock_redacted": evidence.lock and copy.redaction.values(evidence.lock.entries) != evidence.lock.entries,
        }
        write_json(root / INDEX, index | {"sha256": fingerprint(index)})
        with zipfile.ZipFile(draft := Path(scratch, "zip"), "w") as archive:
            for name in [INDEX, *names]:
                entry = zipfile.ZipInfo(name)  # With no time or owner.
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, (root / name).read_bytes(), zipfile.ZIP_DEFLATED)
        move_into_place(draft, out)
    say(f"{out}: {out.stat().st_size / 1e6:.1f} MB, {len(names)} files.")
    say(f"{len(copy.redacted)} files were redacted and {len(copy.left_out)} left out; {INDEX} lists their hashes.")


def _derive(evidence: Evidence, copy: Copy) -> None:
    """The tables and the report, from the copy alone, and the protocol, code and versions as files to read."""
    home, study = copy.target.runs.parent, installed_for(evidence)
    evidence.lock = evidence.lock or (study.first_lock if study else None)
    if evidence.lock:
        entries = copy.redaction.values(evidence.lock.entries)
        write_json(home / LOCK_COPY, {"entries": entries})
        protocol = yaml.safe_dump(entries[-1]["protocol"], sort_keys=False, allow_unicode=True, width=120)
        (home / "protocol.yaml").write_text(protocol, encoding="utf-8")
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            copied = publish(copy.target, study, report=True)
    except KeyError as error:
        if not any(name.endswith(f"/{error.args[0]}") for name in copy.left_out):
            raise
        raise InputError(f"the tables or the report need {error.args[0]}, so it cannot be left out") from error
    before, after = ([(c.verdict, c.measured, c.grade) for c in judging.claims(found)] for found in (evidence, copied))
    require(before == after, "the verdicts would change with what is redacted or left out")

    stored = stored_in(copy.target.raw)
    for name, file in {name: file for attempt in copied.attempts for name, file in attempt.code.items()}.items():
        if file["sha256"] in stored:
            (target := home / "code" / readable_name(name)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(stored[file["sha256"]], target)
    versions = {item for batch in copied.batches for item in batch.environment["packages"].items()}
    (home / "packages.txt").write_text("".join(f"{name}=={version}\n" for name, version in sorted(versions)))
