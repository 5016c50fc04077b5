"""Completes a build: the links that an sdist drops, the released names, and the commit that evidence will name."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Completion(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, self.scratch = Path(self.root), tempfile.TemporaryDirectory()
        added = {}
        if self.target_name == "wheel":
            for name in ("analysis", "conf", "launchers"):
                if not (root / "replab" / name).exists():
                    (root / "replab" / name).symlink_to(f"../{name}")
        if version == "editable":
            return
        if self.target_name == "wheel":
            added = dict.fromkeys(
                ("analysis.py", "launchers.py", "replab_simd.py"), (root / "replab_simd.py").read_bytes()
            )
        if (root / ".git").exists():
            describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            added["replab/COMMIT"] = subprocess.check_output(describe, cwd=root)
        for name, content in added.items():
            source = Path(self.scratch.name, Path(name).name)
            source.write_bytes(content)
            build_data["force_include"][str(source)] = name
