"""What a packaged study is written with. `replab.results` has the names for its own tables and figures."""

from typing import NoReturn

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.lock import Lock
from replab.launchers.evidence.run import Run
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Config, fingerprint, flatten, without
from replab.launchers.model.errors import InputError, UnavailableError, require
from replab.launchers.model.units import EXPLORATORY, Cell
from replab.launchers.planning.checks import require_between, require_choice
from replab.launchers.planning.schema import LaunchConfig
from replab.launchers.planning.study import CONF, BaseStudy
from replab.launchers.registration.protocol import FrozenProtocol
from replab.launchers.terminal import print_table, say

__all__ = [
    "CONF", "EXPLORATORY", "Attempt", "Cell", "Config", "Evidence", "FrozenProtocol", "InputError", "LaunchConfig",
    "Lock", "Run", "Status", "Study", "StudyFolder", "UnavailableError", "fingerprint", "flatten", "main",
    "print_table", "require", "require_between", "require_choice", "say", "without",
]  # fmt: skip


class Study(BaseStudy):
    """The base of a study with config groups, tables or figures of its own. It needs `plan` and `run`."""

    def analyse(self, evidence: Evidence, report: bool) -> None:
        from replab.analysis.report.publish import write_results

        write_results(evidence, report)


def main(study: BaseStudy, preloads: bool = False) -> NoReturn:
    """The whole of a study's `__main__`: reads the command line, runs the sweep and exits.

    `preloads` says that its cells have a `preload`. Their fork server then starts while the sweep is being planned.
    """
    if preloads:
        from replab.launchers.execution.local import servers, variables

        servers.start_ahead({variables.HASH_SEED: "0"} | variables.of_all_units(study.environment(), 1), __name__)
    from replab.commands.study_command import run_command

    run_command(study)
