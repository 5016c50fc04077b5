"""One Dyck-1 training step at full length in each arithmetic, and of the plain padded model, taking turns."""

from benchmarks.measure import one_core

one_core()

import os
import random
import sys
import time
from collections.abc import Sequence

import numpy as np
import torch

from constructed import plan
from dyck_exp.arithmetic import PORTABLE, RELEASED, Arithmetic
from dyck_exp.data import Example, draw
from dyck_exp.device import Device
from dyck_exp.model import LoopedTransformer
from dyck_exp.schema import Model, Training
from dyck_exp.training import Trainer
from plain_dyck import plain_loss

#: What the launcher gives its workers.
WORKER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


class PlainTrainer(Trainer):
    def loss(self, examples: Sequence[Example], loops: int | None = None) -> torch.Tensor:
        return plain_loss(self.model, examples)


def build(kind: type[Trainer], arithmetic: Arithmetic) -> Trainer:
    config = plan("dyck", "arm=p05")[0].config
    model = LoopedTransformer(Model(**config["model"]), 1000, arithmetic)
    return kind(model, Training(**config["train"]), Device.open("cpu"))


def gradient(trainer: Trainer) -> torch.Tensor:
    loss = trainer.loss(draw(random.Random(1000), 128, 2, 20))
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, trainer.parameters)])


def step_seconds(trainer: Trainer, turn: int) -> float:
    """CPU time, drawing the data included."""
    started = time.process_time()
    trainer.step(draw(random.Random(turn), 128, 2, 20))
    return time.process_time() - started


def main() -> None:
    if not os.environ.items() >= WORKER_ENVIRONMENT.items():  # glibc reads a worker's settings only at the start.
        os.execve(sys.executable, sys.orig_argv, os.environ | WORKER_ENVIRONMENT)
    torch.set_flush_denormal(True)
    trainers = {
        "portable": build(Trainer, PORTABLE),
        "released": build(Trainer, RELEASED),
        "plain": build(PlainTrainer, RELEASED),
    }
    gradients = {name: gradient(trainer) for name, trainer in trainers.items()}
    turns = [[step_seconds(trainer, turn) for trainer in trainers.values()] for turn in range(41)]
    medians = dict(zip(trainers, np.median(turns[1:], axis=0), strict=True))
    for name, seconds in medians.items():
        error = (gradients[name] - gradients["plain"]).norm() / gradients["plain"].norm()
        ratio = seconds / medians["portable"]
        print(
            f"{name}: {seconds * 1000:.0f} ms, {ratio:.2f}x portable; gradient off plain's by {error:.0e} of its norm"
        )


if __name__ == "__main__":
    main()
