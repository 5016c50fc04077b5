"""One Dyck-1 training step at full length, against the plain padded model with the same optimisers."""

from benchmarks.measure import one_core, warm_median

one_core()

import random
from collections.abc import Sequence

import torch

from constructed import plan
from dyck_exp.data import Example, draw
from dyck_exp.device import Device
from dyck_exp.model import LoopedTransformer
from dyck_exp.schema import Model, Training
from dyck_exp.training import Trainer
from plain_dyck import plain_loss


class PlainTrainer(Trainer):
    def loss(self, examples: Sequence[Example], loops: int | None = None) -> torch.Tensor:
        return plain_loss(self.model, examples)


def measure(kind: type[Trainer]) -> tuple[float, torch.Tensor, float]:
    """The first batch's loss and gradient, and the seconds of a step, drawing its data included."""
    config, rng = plan("dyck", "arm=p05")[0].config, random.Random(1000)
    trainer = kind(LoopedTransformer(Model(**config["model"]), 1000), Training(**config["train"]), Device.open("cpu"))
    loss = trainer.loss(draw(rng, 128, 2, 20))
    gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, trainer.parameters)])
    return loss.item(), gradient, warm_median(lambda: trainer.step(draw(rng, 128, 2, 20)), 30)


def main() -> None:
    (plain, plain_gradient, slow), (loss, gradient, fast) = measure(PlainTrainer), measure(Trainer)
    print(f"a step: {fast * 1000:.0f} ms against {slow * 1000:.0f} ms, {slow / fast:.1f}x")
    error = (gradient - plain_gradient).norm() / plain_gradient.norm()
    print(f"  the losses differ by {abs(loss - plain):.0e}, and the gradients by {error:.0e} of their norm")


if __name__ == "__main__":
    main()
