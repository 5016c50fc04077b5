"""Scores on the fixed sets."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from dyck_exp.data import KINDS, Example
from dyck_exp.device import Device
from dyck_exp.model import LoopedTransformer

#: Strings in one pass: few enough that the activations stay in the cache.
CHUNK = 128


class FixedSet:
    def __init__(self, examples: Sequence[Example], model: LoopedTransformer, device: Device) -> None:
        self.model = model
        self.examples = examples
        self.device = device
        self.labels = torch.tensor([example.label for example in examples])
        texts = sorted({example.text for example in examples})
        position = {text: index for index, text in enumerate(texts)}
        self.order = torch.tensor([position[example.text] for example in examples])
        self.chunks = [model.pack(texts[at : at + CHUNK]) for at in range(0, len(texts), CHUNK)]

    @torch.no_grad()
    def logits(self, done: list[torch.Tensor] | None = None, pause: Callable[[], None] = lambda: None) -> torch.Tensor:
        """It goes on from the chunks' logits in `done`, and calls `pause` each time that it has added one."""
        done = [] if done is None else done
        for chunk in self.chunks[len(done) :]:
            with self.device.autocast():
                done.append(self.model(chunk))
            pause()
        logits = torch.cat([part.cpu() for part in done])[self.order]
        if not logits.isfinite().all():
            raise FloatingPointError("the model's outputs are not finite")
        return logits

    def accuracy_and_loss(self) -> tuple[float, float]:
        logits = self.logits()
        correct = int((logits.argmax(1) == self.labels).sum())
        return correct / len(self.labels), self.model.arithmetic.cross_entropy(logits, self.labels.long()).item()


def scores(examples: Sequence[Example], predictions: Sequence[bool]) -> dict[str, float | None]:
    """Exact match overall, balanced over the two classes, and for each kind of example."""
    labels = np.array([example.label for example in examples])
    kinds = np.array([example.kind for example in examples])
    correct = labels == np.asarray(predictions)
    return {
        "exact_match": float(correct.mean()),
        "balanced_exact_match": float(np.mean([correct[labels == label].mean() for label in np.unique(labels)])),
        **{f"{kind}_accuracy": float(correct[kinds == kind].mean()) if kind in kinds else None for kind in KINDS},
    }


def accuracy_by_length(examples: Sequence[Example], predictions: Sequence[bool]) -> list[tuple[int, int, float]]:
    """Each length, with its number of examples and the exact match on them."""
    lengths = np.array([len(example.text) for example in examples])
    correct = np.array([example.label for example in examples]) == np.asarray(predictions)
    return [(int(n), int((lengths == n).sum()), float(correct[lengths == n].mean())) for n in np.unique(lengths)]
