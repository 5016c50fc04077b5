"""Finds a checkpoint's files in the user's folder, or downloads them, and checks their hashes."""

import hashlib
from pathlib import Path

import platformdirs

from chebyshev_exp.schema import Baselines, Zoo
from replab.packaged import UnavailableError

TIMEOUT_SECONDS = 15


def read_checkpoint(zoo: Zoo, source: Baselines) -> tuple[bytes, bytes | None]:
    """The weights' archive, and the normalisation statistics if the network has any."""
    weights = _read(zoo.weights, zoo.weights_sha256, source)
    return weights, _read(zoo.statistics, zoo.statistics_sha256, source) if zoo.statistics else None


def _read(name: str, sha256: str, source: Baselines) -> bytes:
    advice = f"Set baselines.dir to a folder that holds {name}, from {source.url}"
    try:
        content = (Path(source.dir, name) if source.dir else _download(name, sha256, source.url)).read_bytes()
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UnavailableError(f"its checkpoint is not available ({cause}). {advice}") from error
    if hashlib.sha256(content).hexdigest() != sha256:
        raise UnavailableError(f"{name} is not the pinned file, whose SHA-256 is {sha256}. {advice}")
    return content


def _download(name: str, sha256: str, url: str) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    cache = platformdirs.user_cache_path("replab") / "baselines"
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    return Path(pooch.retrieve(f"{url.rstrip('/')}/{name}", sha256, sha256, cache, downloader=downloader))
