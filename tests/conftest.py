import os
from pathlib import Path

import pytest

from lab import REPOSITORY, Lab

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["OMP_NUM_THREADS"] = "1"
Lab.warm = True


@pytest.fixture
def lab(tmp_path):
    folder = tmp_path / "a lab é"
    folder.mkdir()
    lab = Lab(folder)
    yield lab
    lab.close()


@pytest.fixture(scope="session")
def zoo():
    """The Zoo's real checkpoints, which are not ours to commit."""
    folder = Path(os.environ.get("REPLAB_ZOO", REPOSITORY.parent / "shared/zoo")).resolve()
    if not folder.is_dir():
        pytest.skip("set REPLAB_ZOO to a folder with the Zoo's checkpoints")
    return folder
