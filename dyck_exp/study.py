"""The study as the launcher meets it."""

from collections.abc import Mapping
from dataclasses import replace

from hydra.core.config_store import ConfigStore

from dyck_exp import outputs
from dyck_exp.checks import check
from dyck_exp.schema import DyckConfig
from replab.packaged import CONF, Cell, Config, Evidence, Run, Study, without

SETTINGS = ("model", "train", "validation", "evaluation")
ARMS = {0.0: "p0", 0.5: "p05"}
RELEASED_WARM_UP = ["dyck_exp.warm_up:released_block"]
#: A cell has these only where they differ from what the first release did, whose units so keep their identity.
LATER_KEYS = {"arithmetic": "released", "perturbation": 0}
SEEDS_PER_JOB = 5
SECONDS_PER_STEP = 0.04


class DyckStudy(Study):
    name = "dyck"
    config_dir = CONF / "dyck"
    outside_identity = tuple(LATER_KEYS)
    metric = "far_exact_match"
    loaded_by_name = ("dyck_exp/warm_up.py",)

    def register_schemas(self) -> None:
        ConfigStore.instance().store(name="dyck_schema", node=DyckConfig)

    def plan(self, config: Config) -> Cell:
        check(config)
        settings = {key: config[key] for key in SETTINGS}
        p, steps = config["model"]["p"], config["train"]["steps"]
        arm = ARMS.get(p, f"p={p:g}")
        later = {key: config[key] for key, released in LATER_KEYS.items() if config[key] != released}
        return Cell(
            labels={"method": arm, "hardware": config["hardware"]["name"]},
            config=settings | {"hardware": config["hardware"]} | later,
            outputs=outputs.expected(),
            preload=["dyck_exp.warm_up:fused_block"] if "arithmetic" in later else RELEASED_WARM_UP,
            steps=steps,
            seconds=steps * SECONDS_PER_STEP,
            seeds_per_job=SEEDS_PER_JOB,
        )

    def as_in_format_1(self, cell: Cell) -> Cell:
        return replace(cell, config=without(cell.config, ["arithmetic"]), preload=RELEASED_WARM_UP)

    def arm_of(self, cell: Cell) -> str:
        return ARMS.get(cell.config["model"]["p"], "p05")

    def run(self, run: Run) -> Mapping[str, float]:
        from dyck_exp.unit import run_unit

        return run_unit(run)

    def analyse(self, evidence: Evidence, report: bool) -> None:
        from dyck_exp.results.publish import publish

        publish(evidence, report)
