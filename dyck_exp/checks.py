"""Settings that the schema's types allow and the study cannot run."""

from replab.packaged import Config, require, require_between, require_choice

LONGEST_STRING = 512
RANGES = {
    "perturbation": (0, 2**32 - 1),
    "model.p": (0, 2),
    "model.blocks": (1, 64),
    "model.loops": (1, 256),
    "model.bptt_window": (1, 256),
    "model.width": (2, 2048),
    "model.heads": (1, 2048),
    "model.feed_forward": (1, 8192),
    "train.steps": (1, 10_000_000),
    "train.batch_size": (1, 8192),
    "train.adamw_lr": (0, 10),
    "train.muon_lr": (0, 10),
    "train.weight_decay": (0, 10),
    "train.gradient_clip": (1e-9, 1e9),
    "train.warmup_steps": (0, 10_000_000),
    "train.curriculum_steps": (0, 10_000_000),
    "validation.examples": (1, 100_000),
    "validation.every": (1, 10_000_000),
    "evaluation.examples": (1, 100_000),
}


def check(config: Config) -> None:
    require_between(config, RANGES)
    require_choice(config, "arithmetic", ("portable", "released"))
    require_choice(config, "model.recall", ("add", "none"))
    require_choice(config, "model.schedule", ("fixed", "uniform"))
    require_choice(config, "model.n_ref", ("max", "mean"))
    width, heads = config["model"]["width"], config["model"]["heads"]
    require(width % heads == 0, f"model.width={width} is not a multiple of model.heads={heads}")
    buckets = config["evaluation"]["buckets"]
    for name, lengths in buckets.items():
        valid = len(lengths) == 2 and 2 <= lengths[0] <= lengths[1] <= LONGEST_STRING
        require(
            valid and not any(length % 2 for length in lengths),
            f"evaluation.buckets.{name}={lengths}: expected [shortest,longest], both even, from 2 to {LONGEST_STRING}",
        )
    start = config["train"]["curriculum_start"]
    require(
        start % 2 == 0 and buckets["id"][0] <= start <= buckets["id"][1],
        f"train.curriculum_start={start}: must be an even length within evaluation.buckets.id={buckets['id']}",
    )
