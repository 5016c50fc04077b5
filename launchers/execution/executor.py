"""One interface for running a batch, wherever it runs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.hardware import require_hardware
from replab.launchers.execution.local.pool import Pool
from replab.launchers.execution.progress import OnEnded, Progress
from replab.launchers.execution.remote import submission
from replab.launchers.execution.remote.feeder import split
from replab.launchers.model.config import Json


class Executor(ABC):
    @abstractmethod
    def describe(self, plan: Plan) -> str:
        """What running the plan would ask of a cluster. It contacts nothing, and raises InputError if that is wrong."""

    def check(self) -> None:  # noqa: B027
        """Raise InputError if nothing can be started from here."""

    @abstractmethod
    def run(self, folder: StudyFolder, writer: BatchWriter, on_ended: OnEnded | None = None) -> None:
        """Run the batch's units, and seal it."""


class ThisMachine(Executor):
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment

    def describe(self, plan: Plan) -> str:
        require_hardware(plan)
        return ""

    def run(self, folder: StudyFolder, writer: BatchWriter, on_ended: OnEnded | None = None) -> None:
        with Progress(writer.batch.plan.units, on_ended) as progress:
            Pool(writer, progress, self.environment).run()


class Cluster(Executor):
    def __init__(self, settings: Json, environment: Mapping[str, str]) -> None:
        self.backend, self.environment = submission.backend_for(settings), environment

    def describe(self, plan: Plan) -> str:
        return self.backend.describe(split(plan)) if plan.units else ""

    def check(self) -> None:
        self.backend.check()

    def run(self, folder: StudyFolder, writer: BatchWriter, on_ended: OnEnded | None = None) -> None:
        submission.submit(folder, writer, self.environment, on_ended)


def executor_for(backend: Json, environment: Mapping[str, str]) -> Executor:
    """`environment` has the variables that units start from, secrets included. It is never stored."""
    return ThisMachine(environment) if backend["name"] == "local" else Cluster(backend, environment)
