"""Hydra's own tests of a launcher."""

import contextlib

import pytest
from hydra.test_utils.launcher_common_tests import BatchedSweeperTestSuite, IntegrationTestSuite, LauncherTestSuite

from replab.launchers.planning.hydra_internals import globals_kept

QUIET = "hydra.launcher.mlflow=false"


@pytest.fixture(autouse=True, scope="class")
def elsewhere(tmp_path_factory):
    """The tests of a class share their evidence, as they would in a project of a user's."""
    with contextlib.chdir(tmp_path_factory.mktemp("cwd")), globals_kept():
        yield


@pytest.mark.parametrize(("launcher_name", "overrides"), [("replab", [QUIET])])
class TestLauncher(LauncherTestSuite):
    pass


@pytest.mark.parametrize(("launcher_name", "overrides"), [("replab", [QUIET, "hydra.sweeper.max_batch_size=2"])])
class TestBatches(BatchedSweeperTestSuite):
    pass


@pytest.mark.parametrize(("task_launcher_cfg", "extra_flags"), [({}, ["-m", "hydra/launcher=replab", QUIET])])
class TestApplications(IntegrationTestSuite):
    # These assert where a job's folder really lies. Ours lies in the evidence, and test_application.py tests its link.
    test_custom_sweeper_run_workdir = test_to_absolute_path_multirun = None
