"""The training loop, and the choice of checkpoints."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional

from dyck_exp.data import Example, training_batches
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


def learning_rate_factor(step: int, settings: Training) -> float:
    """A linear warm-up, then a cosine to zero."""
    if step < settings.warmup_steps:
        return (step + 1) / settings.warmup_steps
    return (1 + math.cos(math.pi * (step - settings.warmup_steps) / max(1, settings.steps - settings.warmup_steps))) / 2


class Trainer:
    def __init__(self, model: LoopedTransformer, settings: Training, device: Device) -> None:
        self.model, self.settings, self.device = model, settings, device
        self.parameters = list(model.parameters())
        matrices = [parameter for parameter in model.blocks.parameters() if parameter.ndim == 2]
        others = [parameter for parameter in self.parameters if not any(parameter is matrix for matrix in matrices)]
        self.optimizers = [
            torch.optim.Muon(matrices, settings.muon_lr, settings.weight_decay),
            torch.optim.AdamW(others, settings.adamw_lr, weight_decay=settings.weight_decay, fused=True),
        ]
        self.schedules = [
            torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: learning_rate_factor(step, settings))
            for optimizer in self.optimizers
        ]

    def loss(self, examples: Sequence[Example], loops: int | None = None) -> torch.Tensor:
        target = self.device.torch_device
        with self.device.autocast():
            logits = self.model(self.model.pack([example.text for example in examples]), loops)
        return functional.cross_entropy(logits, torch.tensor([int(e.label) for e in examples], device=target))

    def step(self, examples: Sequence[Example], loops: int | None = None) -> float:
        self.model.zero_grad()
        loss = self.loss(examples, loops)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.gradient_clip, error_if_nonfinite=True)
        for optimizer, schedule in zip(self.optimizers, self.schedules, strict=True):
            optimizer.step()
            schedule.step()
        return loss.item()

    def fit(
        self, seed: int, lengths: Sequence[int], validation: FixedSet, every: int, log: Callable[..., None]
    ) -> dict[str, Checkpoint]:
        settings, shape = self.settings, self.model.shape
        batches = training_batches(
            seed, settings.batch_size, lengths, settings.curriculum_start, settings.curriculum_steps
        )
        loop_draws = random.Random(f"loops {seed}")
        chosen: dict[str, Checkpoint] = {}
        losses = []
        for step in range(1, settings.steps + 1):
            loops = 1 + int(loop_draws.random() * shape.loops) if shape.schedule == "uniform" else shape.loops
            losses.append(self.step(next(batches), loops))
            if step % every == 0 or step == settings.steps:
                accuracy, loss = validation.accuracy_and_loss()
                log(step, train_loss=sum(losses) / len(losses), validation_accuracy=accuracy, validation_loss=loss)
                weights = {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}
                chosen = choose([*chosen.values(), Checkpoint(step, accuracy, loss, weights)])
                losses.clear()
        return chosen
