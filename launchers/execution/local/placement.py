"""Which GPUs each unit sees, and how many units they take at once."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from replab.launchers.evidence.plan import Plan
from replab.launchers.execution import hardware
from replab.launchers.model.options import LONG_FORM
from replab.launchers.model.units import PLACEMENT, Cell
from replab.launchers.provenance import machine
from replab.launchers.provenance.environment import Gpu, usable_cores

NO_GPUS = {PLACEMENT: "", hardware.HIP_VISIBLE: "-1"}
APPLE_GPU = Gpu("", "Apple's GPU")
#: JAX would take 75% of a GPU's memory at its start, unless one of these says otherwise.
JAX_MEMORY = ("XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION")


class GpuDemand(NamedTuple):
    """A unit takes so many of these GPUs."""

    among: Sequence[Gpu] = ()
    size: int = 0


class Placement:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.execution = plan, plan.execution
        self.demands = {cell: self._demand(cell) for cell in plan.cells}
        #: The most units on one GPU.
        self.capacity = self.execution.units_per_gpu or self.execution.workers or 1

    @cached_property
    def visible(self) -> list[Gpu]:
        return hardware.visible_gpus()

    @property
    def workers(self) -> int:
        """The most units at once."""
        if self.execution.workers:
            return self.execution.workers
        demands = [demand for demand in self.demands.values() if demand.size]
        places = len({gpu.name for demand in demands for gpu in demand.among}) * self.capacity
        return max(1, usable_cores() // self.execution.threads, *(places // demand.size for demand in demands))

    @property
    def advice(self) -> str:
        """What to tell the user where units take turns only because nothing was said about GPUs."""
        if self.execution.workers or len(self.plan.units) < 2 or not any(map(self._takes_all, self.demands)):
            return ""
        seen = "the GPU" if len(self.visible) == 1 else f"all {len(self.visible)} GPUs"
        return (
            f"Each unit sees {seen}, so they run one at a time. {LONG_FORM}gpus=1 gives each a GPU of its own, "
            f"{LONG_FORM}units_per_gpu=2 lets two share one, and {LONG_FORM}device=cpu runs them on the cores"
        )

    def uses_gpus(self, cell: Cell) -> bool:
        return bool(self.demands[cell].size)

    def choose(self, cell: Cell, taken: Iterable[Gpu]) -> list[Gpu] | None:
        """The least busy GPUs for one more unit, or None if it has to wait. `taken` has those of each running unit."""
        demand, load = self.demands[cell], Counter(gpu.name for gpu in taken)
        free = [gpu for gpu in demand.among if load[gpu.name] < self.capacity]
        if len(free) < demand.size:
            return None
        chosen = sorted(free, key=lambda gpu: load[gpu.name])[: demand.size]
        return [gpu for gpu in free if gpu in chosen]

    def variables(self, cell: Cell, gpus: Sequence[Gpu]) -> dict[str, str]:
        """For a unit that was given these GPUs."""
        if hardware.hides_gpus(cell):
            return NO_GPUS
        if not gpus:
            seen = {machine.SEEN_GPUS: _describe(self.visible)} if self.visible else {}
            return seen | self._sharing(bool(self.visible) and self.workers > 1)
        variables = {machine.GIVEN_GPUS: _describe(gpus)} | self._sharing(self.capacity > 1)
        if list(gpus) in ([APPLE_GPU], self.visible):
            return variables
        names = ",".join(gpu.name for gpu in gpus)
        variables[PLACEMENT] = names
        if hardware.HIP_VISIBLE in os.environ:
            variables[hardware.HIP_VISIBLE] = names
        # CUDA would count the fastest GPU first, where nvidia-smi counts them by their slots.
        if PLACEMENT not in os.environ and PLACEMENT not in cell.delivery.variables:
            variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        return variables

    def _sharing(self, shares: bool) -> dict[str, str]:
        return {JAX_MEMORY[0]: "false"} if shares and os.environ.keys().isdisjoint(JAX_MEMORY) else {}

    def _demand(self, cell: Cell) -> GpuDemand:
        if hardware.hides_gpus(cell):
            return GpuDemand()
        if cell.computes_on == "mps":
            return GpuDemand([APPLE_GPU], 1)
        if (pinned := hardware.pinned_gpus(cell)) is not None:
            return GpuDemand(pinned, len(pinned))
        if self._takes_all(cell):
            return GpuDemand(self.visible, len(self.visible))
        count = hardware.gpus_per_unit(cell, self.execution)
        return GpuDemand(self.visible, count) if count else GpuDemand()

    def _takes_all(self, cell: Cell) -> bool:
        """An application or a command sees what it would see without replab, unless the user says otherwise."""
        is_program = bool(cell.delivery.application_device) or self.plan.about.is_command
        has_said = cell.delivery.device_named or PLACEMENT in cell.delivery.variables
        return is_program and not has_said and not hardware.gpus_per_unit(cell, self.execution) and bool(self.visible)


def _describe(gpus: Sequence[Gpu]) -> str:
    counts = Counter(gpu.model for gpu in gpus)
    models = [model if count == 1 else f"{count} × {model}" for model, count in sorted(counts.items())]
    drivers = {f"driver {gpu.driver}" for gpu in gpus if gpu.driver}
    return ", ".join([*models, *sorted(drivers)])
