"""One unit: train a seed of an arm, and score its checkpoints on the held-out sets."""

import torch
from safetensors.torch import save_file

from dyck_exp import outputs
from dyck_exp.data import SIMPLE_RULES, digest, fixed_set
from dyck_exp.device import Device
from dyck_exp.evaluation import FixedSet, accuracy_by_length, scores
from dyck_exp.model import LoopedTransformer
from dyck_exp.schema import BUCKETS, Model, Training
from dyck_exp.training import Trainer
from replab.launchers.study import Run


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
    model = LoopedTransformer(Model(**run.config["model"]), run.seed).to(device.torch_device)
    validation_set = FixedSet(fixed_set(validation["seed"], validation["examples"], lengths["id"]), model, device)
    run.facts |= device.facts() | {f"{name}_set_sha256": digest(examples) for name, examples in sets.items()}
    run.facts["validation_set_sha256"] = digest(validation_set.examples)

    trainer = Trainer(model, Training(**run.config["train"]), device)
    checkpoints = trainer.fit(run.seed, lengths["id"], validation_set, validation["every"], run.log)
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
            by_step[step] = held_out.logits().argmax(1).bool().tolist()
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
