"""The training loop, and the choice of checkpoints."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.optim.lr_scheduler import LambdaLR

from dyck_exp.data import Example, training_batches, training_stream
from dyck_exp.device import Device
from dyck_exp.evaluation import FixedSet
from dyck_exp.model import LoopedTransformer
from dyck_exp.schema import Training


@dataclass(frozen=True)
class Checkpoint:
    step: int
    accuracy: float
    loss: float
    weights: dict[str, torch.Tensor]


def choose(checkpoints: Sequence[Checkpoint]) -> dict[str, Checkpoint]:
    return {
        "selected": max(checkpoints, key=lambda checkpoint: (checkpoint.accuracy, -checkpoint.step)),
        "tie_by_loss": max(
            checkpoints, key=lambda checkpoint: (checkpoint.accuracy, -checkpoint.loss, -checkpoint.step)
        ),
        "last": max(checkpoints, key=lambda checkpoint: checkpoint.step),
    }


def learning_rate_factor(step: int, settings: Training, cos: Callable[[float], float] = math.cos) -> float:
    """A linear warm-up, then a cosine to zero."""
    if step < settings.warmup_steps:
        return (step + 1) / settings.warmup_steps
    return (1 + cos(math.pi * (step - settings.warmup_steps) / max(1, settings.steps - settings.warmup_steps))) / 2


class Trainer:
    def __init__(self, model: LoopedTransformer, settings: Training, device: Device) -> None:
        self.model, self.settings, self.device = model, settings, device
        self.parameters = list(model.parameters())
        matrices = [parameter for parameter in model.blocks.parameters() if parameter.ndim == 2]
        others = [parameter for parameter in self.parameters if not any(parameter is matrix for matrix in matrices)]
        self.optimizers = [
            model.arithmetic.muon(matrices, settings.muon_lr, settings.weight_decay),
            model.arithmetic.adamw(others, settings.adamw_lr, weight_decay=settings.weight_decay),
        ]
        self.schedules = [
            LambdaLR(optimizer, lambda step: learning_rate_factor(step, settings, model.arithmetic.cos))
            for optimizer in self.optimizers
        ]
        self.parts: list[Any] = [model, *self.optimizers, *self.schedules]
        self.fitted = 0
        self.streams: list[random.Random] = []
        self.losses: list[float] = []
        self.chosen: dict[str, Checkpoint] = {}

    def loss(self, examples: Sequence[Example], loops: int | None = None) -> torch.Tensor:
        labels = torch.tensor([int(example.label) for example in examples], device=self.device.torch_device)
        with self.device.autocast():
            logits = self.model(self.model.pack([example.text for example in examples]), loops)
        return self.model.arithmetic.cross_entropy(logits, labels)

    def step(self, examples: Sequence[Example], loops: int | None = None) -> float:
        self.model.zero_grad()
        loss = self.loss(examples, loops)
        loss.backward()
        self.model.arithmetic.clip_gradients(self.parameters, self.settings.gradient_clip)
        for optimizer, schedule in zip(self.optimizers, self.schedules, strict=True):
            optimizer.step()
            schedule.step()
        return loss.item()

    def fit(
        self,
        seed: int,
        lengths: Sequence[int],
        validation: FixedSet,
        every: int,
        log: Callable[..., None],
        pause: Callable[[], None] = lambda: None,
    ) -> dict[str, Checkpoint]:
        """It calls `pause` between steps, where `state` holds all that a later trainer needs to go on."""
        settings, shape = self.settings, self.model.shape
        self.streams = self.streams or [training_stream(seed), random.Random(f"loops {seed}")]
        data, loop_draws = self.streams
        batches = training_batches(
            data, settings.batch_size, lengths, settings.curriculum_start, settings.curriculum_steps, self.fitted
        )
        for step in range(self.fitted + 1, settings.steps + 1):
            loops = 1 + int(loop_draws.random() * shape.loops) if shape.schedule == "uniform" else shape.loops
            self.losses.append(self.step(next(batches), loops))
            if step % every == 0 or step == settings.steps:
                accuracy, loss = validation.accuracy_and_loss()
                train_loss = sum(self.losses) / len(self.losses)
                log(step, train_loss=train_loss, validation_accuracy=accuracy, validation_loss=loss)
                weights = {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}
                self.chosen = choose([*self.chosen.values(), Checkpoint(step, accuracy, loss, weights)])
                self.losses.clear()
            self.fitted = step
            pause()
        return self.chosen

    def state(self) -> dict[str, Any]:
        """In tensors and plain values only."""
        return {
            "parts": [part.state_dict() for part in self.parts],
            "streams": [stream.getstate() for stream in self.streams],
            "chosen": {name: vars(checkpoint) for name, checkpoint in self.chosen.items()},
            "fitted": self.fitted,
            "losses": self.losses,
        }

    def restore(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self.parts, state["parts"], strict=True):
            part.load_state_dict(saved)
        self.streams = [random.Random() for _ in state["streams"]]
        for stream, saved in zip(self.streams, state["streams"], strict=True):
            stream.setstate(saved)
        self.chosen = {name: Checkpoint(**fields) for name, fields in state["chosen"].items()}
        self.fitted, self.losses = state["fitted"], state["losses"]
