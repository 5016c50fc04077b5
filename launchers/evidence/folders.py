"""Where a study's evidence, tables and report lie in an output folder."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from replab.launchers.evidence.files import LITTER
from replab.launchers.model.errors import InputError, require


@dataclass(frozen=True)
class StudyFolder:
    output_dir: Path
    study: str

    @classmethod
    def holding(cls, batch: Path) -> "StudyFolder":
        return cls(batch.parents[3], batch.parents[2].name)

    @classmethod
    def all_in(cls, output_dir: Path, study: str | None = None) -> list["StudyFolder"]:
        """Other folders, such as Hydra's or TensorBoard's, are passed over."""
        signs = ("raw/*/plan.json", "raw/*/records.jsonl", "batches.jsonl", "tables/MANIFEST.json")
        ours = [runs for runs in sorted(output_dir.glob("*/runs")) if any(any(runs.glob(sign)) for sign in signs)]
        folders = [cls(output_dir, runs.parent.name) for runs in ours]
        if not folders:
            raise InputError(f"{output_dir} holds no evidence: run a sweep, or name its folder with --output-dir")
        names = [folder.study for folder in folders]
        require(study in (None, *names), f"{output_dir} holds no study named {study}; it has {', '.join(names)}")
        return [folder for folder in folders if study in (None, folder.study)]

    @property
    def runs(self) -> Path:
        return self.output_dir / self.study / "runs"

    @property
    def raw(self) -> Path:
        return self.runs / "raw"

    @property
    def tables(self) -> Path:
        return self.runs / "tables"

    @property
    def report(self) -> Path:
        return self.output_dir / self.study / "report.html"

    @property
    def report_seal(self) -> Path:
        return self.runs / "report.sha256"

    def lock(self, purpose: str) -> AbstractContextManager[object]:
        """Keeps launches apart, also on different nodes."""
        from replab.launchers.evidence.pulse import exclusive  # Units load this module, and take no lock.

        locks = self.runs / ".locks"
        locks.mkdir(parents=True, exist_ok=True)
        return exclusive(locks / purpose)

    def batch_folders(self) -> list[Path]:
        raw, (_, names, _) = self.raw, next(os.walk(self.raw), ("", [], []))
        return [raw / name for name in sorted(names) if not LITTER.search(name)]
