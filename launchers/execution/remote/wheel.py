"""Packs this installation of replab, with any edits, as a wheel for a job to install."""

from pathlib import Path

from wheel.wheelfile import WheelFile

from replab.launchers.provenance.environment import COMMIT_STAMP, git_commit, source_files
from replab.launchers.provenance.installation import distribution
from replab.launchers.provenance.tree import ROOT

WHEEL_METADATA = "Wheel-Version: 1.0\nGenerator: replab\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def wheel_name() -> str:
    installed = distribution()
    return f"{installed.name.replace('-', '_')}-{installed.version}-py3-none-any.whl"


def build_wheel(folder: Path) -> Path:
    path = folder / wheel_name()
    with WheelFile(path, "w") as wheel:
        for source in source_files():
            wheel.writestr(source.relative_to(ROOT).as_posix(), source.read_bytes())
        wheel.writestr(COMMIT_STAMP, git_commit())
        wheel.writestr(f"{wheel.dist_info_path}/WHEEL", WHEEL_METADATA)
        for name in ("METADATA", "entry_points.txt"):
            wheel.writestr(f"{wheel.dist_info_path}/{name}", distribution().read_text(name) or "")
    return path
