"""Writes a bundle. The same evidence gives the same bytes."""

import contextlib
import io
import shutil
import tempfile
import zipfile
from pathlib import Path

import yaml

from replab.analysis.bundle import streams
from replab.analysis.bundle.choices import Choices
from replab.analysis.bundle.copy import Copy
from replab.analysis.bundle.data import Listed, list_inputs, tally
from replab.analysis.report.publish import publish
from replab.analysis.tables.frames import open_evidence
from replab.analysis.verdicts import judging
from replab.launchers.evidence.files import files_under, move_into_place, sha256_of, write_json
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.formats import FORMAT, LOCK_COPY
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.verify import batch_problems
from replab.launchers.model.config import fingerprint
from replab.launchers.model.errors import EvidenceError, InputError, require
from replab.launchers.planning.study import installed_for
from replab.launchers.provenance.installation import distribution
from replab.launchers.provenance.stored_code import stored_in
from replab.launchers.terminal import say, warn
from replab.launchers.terminal.lists import abridged

INDEX = "BUNDLE.json"
MOST_BYTES, MOST_FILES = 4 * 10**9, 500_000
LIMITS = f"a bundle is limited to {MOST_BYTES // 10**9} GB and {MOST_FILES:,} files, unpacked"


def pack(output_dir: Path, study: str | None, out: Path, choices: Choices) -> None:
    require(out.parent.is_dir() and not out.is_dir(), f"--out {out} must name a file in a folder that exists")
    require(not out.exists() or _is_bundle(out), f"{out} exists and is not a bundle. Give --out another name")
    studies = _with_upstream(open_evidence(output_dir, study))
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".bundle-") as scratch:
        root, draft = Path(scratch, "root"), Path(scratch, "zip")
        copy = Copy(studies, root, choices)
        copy.write()
        for evidence in studies:
            _derive(evidence, copy)
        inputs = list_inputs(copy)
        for word in copy.redaction.words - set(copy.redaction.hidden):
            raise InputError(f"--redact {word} matches no setting, fact, environment variable or text in the bundle")
        names = [name for name in files_under(root) if not {".locks", ".staging"} & set(name.split("/")[:3])]
        fits = len(names) < MOST_FILES and sum((root / name).stat().st_size for name in names) < MOST_BYTES
        require(fits, f"{LIMITS}. Make it smaller with --leave-out or --largest")
        _write_index(copy, names, inputs)
        _zip(root, [INDEX, *names], draft)
        move_into_place(draft, out)
    _account(copy, inputs)
    say(f"{out}: {out.stat().st_size / 1e6:.1f} MB, {len(names)} files.")


def _write_index(copy: Copy, names: list[str], inputs: list[Listed]) -> None:
    locks = [evidence.lock.entries for evidence in copy.studies if evidence.lock]
    index = {
        "format": FORMAT,
        "release": distribution().version,
        "study": copy.studies[0].folder.study,
        "files": {name: sha256_of(copy.root / name) for name in names},
        "inputs": inputs,
        "left_out": copy.left_out,
        "redacted": copy.redacted,
        "original_seals": {batch.id: batch.manifest and batch.manifest["sha256"] for batch in copy.batches},
        "lock_redacted": copy.redaction.values(locks) != locks,
    }
    write_json(copy.root / INDEX, index | {"sha256": fingerprint(index)})


def _zip(root: Path, names: list[str], target: Path) -> None:
    with zipfile.ZipFile(target, "w") as archive:
        for name in names:
            path = root / name
            entry = zipfile.ZipInfo(name)  # With no time or owner.
            entry.external_attr = 0o100644 << 16
            entry.file_size = path.stat().st_size
            entry.compress_type = zipfile.ZIP_DEFLATED if streams.is_worth_compressing(path) else zipfile.ZIP_STORED
            with path.open("rb") as file, archive.open(entry, "w") as member:
                shutil.copyfileobj(file, member, streams.BLOCK_BYTES)


def _account(copy: Copy, inputs: list[Listed]) -> None:
    for line in copy.redaction.account():
        say(line)
    if inputs:
        say(tally(inputs) + ("" if copy.choices.with_data else " --with-data packs them."))
    if copy.withheld:
        names = abridged(sorted(copy.withheld))
        warn(f"left out, since a secret, a local path or a name is in them: {names}. --keep FILE packs one as it is")
    if copy.left_out:
        names = abridged(sorted({Path(name).name for name in copy.left_out}))
        say(f"{len(copy.left_out)} files are left out: {names}.")
        say(f"--with-files GLOB adds logs and other files of up to --largest {copy.choices.largest / 1e6:g} MB.")
    say(f"{len(copy.redacted)} files were redacted. To correct that, add --redact or --keep with a name or a text.")


def _is_bundle(path: Path) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.namelist()[:1] == [INDEX]
    return False


def _with_upstream(first: Evidence) -> list[Evidence]:
    """A study's evidence and that of every study that it builds on, once all of it is known to be whole."""
    studies = [first]
    for evidence in studies:  # The list grows as it is gone through.
        evidence.require_intact()
        require(not evidence.live, "a sweep is still running, or has jobs to collect. Bundle it when it has ended")
        for batch in evidence.all_batches:
            if damage := batch_problems(batch.folder):
                raise EvidenceError(f"{damage[0]}; `replab verify` lists all damage")
        needed = {other["study"] for attempt in evidence.attempts for other in attempt.unit.upstream.values()}
        missing = sorted(needed - {known.folder.study for known in studies})
        studies += [open_evidence(first.folder.output_dir, name) for name in missing]
    return studies


def _derive(evidence: Evidence, copy: Copy) -> None:
    """The tables and the report, from the copy alone, and the protocol, code and versions as files to read."""
    folder, study = StudyFolder(copy.root, evidence.folder.study), installed_for(evidence)
    home = folder.runs.parent
    evidence = evidence.with_lock(study.first_lock if study else None)
    if evidence.lock:
        entries = copy.redaction.values(evidence.lock.entries)
        write_json(home / LOCK_COPY, {"entries": entries})
        protocol = yaml.safe_dump(entries[-1]["protocol"], sort_keys=False, allow_unicode=True, width=120)
        (home / "protocol.yaml").write_text(protocol, encoding="utf-8")
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            copied = publish(folder, study, report=True)
    except KeyError as error:
        if not any(name.endswith(f"/{error.args[0]}") for name in copy.left_out):
            raise
        needed = f"the tables or the report need {error.args[0]}, so it cannot be left out"
        raise InputError(f"{needed}. Check --leave-out and --largest, or add --with-files {error.args[0]}") from error
    before, after = ([(c.verdict, c.measured, c.grade) for c in judging.claims(found)] for found in (evidence, copied))
    redacted = ". ".join(copy.redaction.account())
    require(before == after, f"the verdicts would change in the bundle. Add --keep, or leave less out. {redacted}")

    stored = stored_in(folder.raw)
    for name, file in {name: file for attempt in copied.attempts for name, file in attempt.code.items()}.items():
        if file["sha256"] in stored:
            target = home.joinpath("code", *(part for part in Path(name).parts if part not in ("..", "/")))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(stored[file["sha256"]], target)
    versions = {item for batch in copied.batches for item in batch.environment["packages"].items()}
    (home / "packages.txt").write_text("".join(f"{name}=={version}\n" for name, version in sorted(versions)))
