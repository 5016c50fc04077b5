"""How replab itself is installed: as `replab`, or as `replab-core`, which leaves out some libraries."""

from importlib import metadata
from importlib.util import find_spec

from replab.launchers.model.errors import require


def distribution() -> metadata.Distribution:
    try:
        return metadata.distribution("replab")
    except metadata.PackageNotFoundError:
        return metadata.distribution("replab-core")


def require_library(name: str, purpose: str) -> None:
    """Call this before importing an optional library. pip and `import` have to know it by the same name."""
    require(find_spec(name), f"{purpose} needs the library {name}. Install it with: python -m pip install {name}")
