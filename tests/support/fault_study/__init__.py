"""A trivial study. A file in the working directory named `<fault>-<seed>` makes that seed misbehave."""

import math
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from hydra.core.config_store import ConfigStore

from replab.packaged import Cell, LaunchConfig, Study


@dataclass
class FaultConfig(LaunchConfig):
    gain: float = 1.0
    seeds_per_job: int | None = None


class FaultStudy(Study):
    name = "faults"
    config_dir = Path(__file__).parent
    not_inputs = ("*-[0-9]",)

    def register_schemas(self):
        ConfigStore.instance().store(name="faults_schema", node=FaultConfig)

    def plan(self, config):
        settings = {"gain": config["gain"], "hardware": config["hardware"]}
        return Cell({"method": "trivial"}, settings, outputs={"rows.csv": 1}, seeds_per_job=config["seeds_per_job"])

    def run(self, run):
        def armed(fault):
            return Path(f"{fault}-{run.seed}").exists()

        print(f"hello from {run.seed}")
        run.log(1, loss=0.5)
        run.facts |= {"pid": str(os.getpid()), "threads": os.environ["OMP_NUM_THREADS"]}
        while armed("hang"):
            Path(f"hanging-{run.seed}").write_text(str(os.getpid()))
            time.sleep(3600 if armed("deep") else 0.05)
        if armed("raise"):
            raise ValueError("<b>broken</b>")
        if armed("exit"):
            sys.exit(0)
        if armed("kill"):
            os.kill(os.getpid(), signal.SIGKILL)
        if armed("fill"):
            (run.folder / "filler").write_bytes(bytes(2**24))
        run.write_csv("rows.csv", ["x"], [] if armed("short") else [[run.seed]])
        return {"score": math.nan if armed("nan") else math.inf if armed("inf") else run.seed * run.config["gain"]}
