"""A Dyck-1 unit of a few steps, outside the launcher. As a script it also keeps the LLVM IR of its kernels."""

import csv
import json
import sys
from pathlib import Path

import torch

from dyck_exp.fused import block, functions, muon
from dyck_exp.unit import run_unit

CONFIG = {
    "hardware": {"device": "cpu"},
    "arithmetic": "portable",
    "model": {"p": 0.3, "blocks": 2, "loops": 3, "bptt_window": 2, "width": 32, "heads": 2, "feed_forward": 80}
    | {"recall": "add", "schedule": "uniform", "n_ref": "max"},
    "train": {"steps": 7, "batch_size": 16, "adamw_lr": 3e-4, "muon_lr": 0.01, "weight_decay": 0.1}
    | {"gradient_clip": 0.1, "warmup_steps": 2, "curriculum_start": 4, "curriculum_steps": 5},
    "validation": {"seed": 1, "examples": 32, "every": 3},
    "evaluation": {
        "seed": 2,
        "examples": 16,
        "buckets": {"id": [2, 12], "near": [14, 16], "mid": [18, 20], "far": [22, 24]},
    },
}


class FakeRun:
    """It keeps every checkpoint, each with the curve as it then was."""

    seed = 1000

    def __init__(self, folder, checkpoint=None, curve=(), **config):
        folder.mkdir()
        self.folder, self.checkpoint, self.curve, self.config = folder, checkpoint, list(curve), CONFIG | config
        self.facts, self.saved = {}, []

    def log(self, step, **metrics):
        self.curve.append({"step": step, **metrics})

    def save_checkpoint(self, content):
        self.saved.append((content, list(self.curve)))

    def write_csv(self, name, columns, rows):
        with (self.folder / name).open("x", newline="") as file:
            csv.writer(file).writerows([columns, *rows])

    def finish(self):
        try:
            (self.folder / "rest.json").write_text(json.dumps([run_unit(self), self.curve, self.facts]))
        finally:
            torch.set_flush_denormal(False)  # A unit expects a process of its own.
        return files_in(self.folder)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


if __name__ == "__main__":
    FakeRun(Path(sys.argv[1])).finish()
    kernels = (block._forward, block._backward, functions._elementary, muon.orthogonalise)
    Path(sys.argv[2]).write_text("".join(code for kernel in kernels for code in kernel.inspect_llvm().values()))
