"""What a function and a Hydra application have in common as studies."""

from pathlib import Path
from typing import TYPE_CHECKING

from replab.launchers.planning.study import BaseStudy

if TYPE_CHECKING:
    from replab.definitions import Definition
    from replab.launchers.evidence.store import Evidence


class ScriptStudy(BaseStudy):
    #: Set where no worker can load the study from a file, as in a notebook.
    definition: "Definition | None" = None

    def held(self) -> tuple[dict[str, bytes], dict[str, str]]:
        return self.definition.held if self.definition else ({}, {})

    def pack(self, runs: Path) -> None:
        if self.definition:
            self.definition.save(runs)

    def analyse(self, evidence: "Evidence", report: bool) -> None:
        from replab.analysis.publish import write_results

        write_results(evidence, report)
