"""Stamps a wheel with its commit, so that evidence made by an installed copy can name it."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CommitStamp(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or not Path(self.root, ".git").exists():
            return
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        self.folder = tempfile.TemporaryDirectory()
        stamp = Path(self.folder.name, "COMMIT")
        stamp.write_bytes(subprocess.check_output(describe, cwd=self.root))
        build_data["force_include"][str(stamp)] = "launchers/COMMIT"
