"""What a function and a Hydra application have in common as studies."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from replab.launchers.planning.study import BaseStudy
from replab.studies.scripts import Start, first_environment

if TYPE_CHECKING:
    from replab.launchers.evidence.store import Evidence
    from replab.studies.notebook import Definition


class ScriptStudy(BaseStudy):
    #: Set where a script has launched the study from the command line. Each unit runs that script again.
    start: Start | None = None
    #: Set where no worker can load the study from a file, as in a notebook.
    definition: "Definition | None" = None

    @property
    def flags(self) -> Sequence[str]:
        return self.start.own_flags if self.start else ()

    def environment(self) -> dict[str, str]:
        return first_environment() if self.start else super().environment()

    def held(self) -> tuple[dict[str, bytes], dict[str, str]]:
        return self.definition.held if self.definition else ({}, {})

    def pack(self, runs: Path) -> None:
        if self.definition:
            self.definition.save(runs)

    def analyse(self, evidence: "Evidence", report: bool) -> None:
        from replab.analysis.report.publish import write_results

        write_results(evidence, report)
