"""One unit: train a seed of an arm, and score its checkpoints on the held-out sets."""

import io
import time
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import save_file

from dyck_exp import arithmetic, outputs
from dyck_exp.data import SIMPLE_RULES, digest, fixed_set
from dyck_exp.device import Device
from dyck_exp.evaluation import FixedSet, accuracy_by_length, scores
from dyck_exp.model import LoopedTransformer
from dyck_exp.schema import BUCKETS, Model, Training
from dyck_exp.training import Trainer
from replab.packaged import Run

SECONDS_BETWEEN_SAVES = 15.0


def _saver(run: Run, state: Callable[[], Any]) -> Callable[[], None]:
    """What to call wherever the work could be resumed. It saves the state if that is due."""
    saved_at = time.monotonic()

    def save_if_due() -> None:
        nonlocal saved_at
        if time.monotonic() - saved_at >= SECONDS_BETWEEN_SAVES:
            torch.save(state(), content := io.BytesIO())
            run.save_checkpoint(content.getvalue())
            saved_at = time.monotonic()

    return save_if_due


def run_unit(run: Run) -> dict[str, float]:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Gradients underflow once the task is learnt, and denormals are slow.
    device = Device.open(run.config["hardware"]["device"])
    validation, evaluation = run.config["validation"], run.config["evaluation"]
    lengths = evaluation["buckets"]
    sets = {
        bucket: fixed_set(evaluation["seed"] + index, evaluation["examples"], lengths[bucket])
        for index, bucket in enumerate(BUCKETS)
    }
    shape = Model(**run.config["model"])
    run.facts["arithmetic"], operations = arithmetic.choose(run.config.get("arithmetic", "released"), shape, device)
    model = LoopedTransformer(shape, run.seed, operations)
    if number := run.config.get("perturbation"):
        model.perturb(number)
    model.to(device.torch_device)
    validation_set = FixedSet(fixed_set(validation["seed"], validation["examples"], lengths["id"]), model, device)
    run.facts |= device.facts() | {f"{name}_set_sha256": digest(examples) for name, examples in sets.items()}
    run.facts["validation_set_sha256"] = digest(validation_set.examples)

    trainer = Trainer(model, Training(**run.config["train"]), device)
    logits: dict[tuple[str, int], list[torch.Tensor]] = {}
    if run.checkpoint is not None:
        training, logits = torch.load(io.BytesIO(run.checkpoint), "cpu", weights_only=True)
        trainer.restore(training)
    save_if_due = _saver(run, lambda: (trainer.state(), logits))
    checkpoints = trainer.fit(run.seed, lengths["id"], validation_set, validation["every"], run.log, save_if_due)
    for name, checkpoint in checkpoints.items():
        save_file(checkpoint.weights, run.folder / outputs.checkpoint_file(name), {"step": str(checkpoint.step)})

    selected = checkpoints["selected"]
    metrics = {"selected_step": selected.step, "selected_validation_accuracy": selected.accuracy}
    score_rows, length_rows, prediction_rows = [], [], []
    for bucket, examples in sets.items():
        held_out = FixedSet(examples, model, device)
        by_step = {}
        for step, weights in {checkpoint.step: checkpoint.weights for checkpoint in checkpoints.values()}.items():
            model.load_state_dict(weights)
            by_step[step] = (
                held_out.logits(logits.setdefault((bucket, step), []), save_if_due).argmax(1).bool().tolist()
            )
        predictors = [(name, checkpoint.step, by_step[checkpoint.step]) for name, checkpoint in checkpoints.items()]
        prediction_rows += [(name, bucket, "".join("01"[p] for p in answers)) for name, _, answers in predictors]
        rules = [(name, None, [rule(example.text) for example in examples]) for name, rule in SIMPLE_RULES.items()]
        for name, at_step, answers in [*predictors, *rules]:
            score_rows.append((name, at_step, bucket, len(examples), *scores(examples, answers).values()))
            length_rows += [(name, bucket, *row) for row in accuracy_by_length(examples, answers)]
        result = scores(examples, by_step[selected.step])
        metrics |= {f"{bucket}_{name}": result[name] or 0.0 for name in ("exact_match", "balanced_exact_match")}
    run.write_csv(outputs.SCORES, outputs.SCORE_COLUMNS, score_rows)
    run.write_csv(outputs.LENGTHS, outputs.LENGTH_COLUMNS, length_rows)
    run.write_csv(outputs.PREDICTIONS, ("checkpoint", "bucket", "predictions"), prediction_rows)
    return metrics | {"parameters": sum(parameter.numel() for parameter in model.parameters())}
