"""Completes the builds of replab and replab-core with what hatchling cannot know or would leave out."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

#: The build of replab-core, in packaging/core, reaches this file through a link.
REPOSITORY = Path(__file__).resolve().parent


class Completion(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if self.target_name == "wheel":
            self._restore_links()
        if version == "editable":
            return
        # An sdist would store a link to a file as a link, which leads nowhere once it is unpacked.
        included = {str(Path(source).resolve()): name for source, name in build_data["force_include"].items()}
        self.scratch = tempfile.TemporaryDirectory()
        for name, content in self._added_files().items():
            source = Path(self.scratch.name, Path(name).name)
            source.write_bytes(content)
            included[str(source)] = name
        build_data["force_include"] = included

    def _restore_links(self) -> None:
        """replab's sdist has these folders at its top, but not the links that put them inside the package."""
        for name in ("analysis", "conf", "launchers"):
            if not (link := Path(self.root, "replab", name)).exists():
                link.symlink_to(f"../{name}")

    def _added_files(self) -> dict[str, bytes]:
        added = {}
        if (REPOSITORY / ".git").exists():  # Evidence names the commit of the replab that stored it.
            describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            added["replab/COMMIT"] = subprocess.check_output(describe, cwd=REPOSITORY)
        return added
