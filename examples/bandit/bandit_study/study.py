from dataclasses import dataclass
from pathlib import Path

import numpy as np
from hydra.core.config_store import ConfigStore

from replab.packaged import Cell, Config, LaunchConfig, Run, Study, require_between

ARMS = 10


@dataclass
class BanditConfig(LaunchConfig):
    epsilon: float = 0.1
    pulls: int = 1000


class BanditStudy(Study):
    name = "bandit"
    config_dir = Path(__file__).parent / "conf"

    def register_schemas(self) -> None:
        ConfigStore.instance().store(name="bandit_schema", node=BanditConfig)

    def plan(self, config: Config) -> Cell:
        require_between(config, {"epsilon": (0, 1), "pulls": (1, 1_000_000)})
        settings = {key: config[key] for key in ("epsilon", "pulls")}
        labels = {"method": f"epsilon={config['epsilon']}"}
        return Cell(labels, settings, outputs={"arms.csv": ARMS}, steps=config["pulls"], seconds=0.1)

    def run(self, run: Run) -> dict[str, float]:
        rng = np.random.default_rng(run.seed)
        means, estimates, counts = rng.normal(size=ARMS), np.zeros(ARMS), np.zeros(ARMS, int)
        for pull in range(1, run.config["pulls"] + 1):
            arm = rng.integers(ARMS) if rng.random() < run.config["epsilon"] else estimates.argmax()
            counts[arm] += 1
            estimates[arm] += (rng.normal(means[arm]) - estimates[arm]) / counts[arm]
            if pull % 100 == 0:
                run.log(pull, regret_so_far=counts @ (means.max() - means))
        run.write_csv("arms.csv", ["mean", "pulls"], zip(means, counts, strict=True))
        return {"regret": counts @ (means.max() - means)}
