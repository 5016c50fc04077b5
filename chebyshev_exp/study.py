"""The study as the launcher meets it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from chebyshev_exp import outputs, schema
from chebyshev_exp.checks import check
from chebyshev_exp.engines import preloads
from chebyshev_exp.methods import COHORT, FIRST_FRESH_SEED, POLYNOMIALS, TRAINED, ZOO
from chebyshev_exp.protocol import CONFIG_DIR, cell_name, frozen
from chebyshev_exp.tasks import task_of
from chebyshev_exp.zoo.network import load_network
from replab.packaged import Cell, Config, Evidence, Run, Study, without

PACKAGE = Path(__file__).parent
ENV_SETTINGS = ("name", "gym_id", "kwargs", "observation_low", "observation_high", "starts")
#: Rough costs, which only weigh the progress bar and group units into cluster jobs.
SECONDS_PER_STEP = {"fast": 3e-8, "sb3": 3e-4}
FIXED_SECONDS = {"least_effort": 3.0, "analytic": 0.1}


def settings_of(config: Config) -> Config:
    """What the frozen protocol fixes. The engine and the hardware are free, though part of a unit's identity."""
    algo = config["algo"]
    degree = {"degree": config["degree"]} if algo["name"] in POLYNOMIALS else {}
    algo = without(algo, ["normalise"]) if algo["name"] == "ch_ars" and schema.Ars(**algo).as_in_the_paper else algo
    return {"env": {key: config["env"][key] for key in ENV_SETTINGS}, "algo": algo, **degree}


class ChebyshevStudy(Study):
    name = "chebyshev"
    config_dir = CONFIG_DIR
    # The first two are in the config where they have an effect. The others only feed it, or the seeds.
    outside_identity = ("degree", "algo.normalise", "cohorts", "baselines", "env.degree", "env.seeds", "env.cohorts")
    metric = "grid_mean_return"
    lower_is_better = ("regret",)
    loaded_by_name = tuple(
        str(path.relative_to(PACKAGE.parent))
        for pattern in ("warm_up.py", "fast/*.py", "sb3/*.py")
        for path in PACKAGE.glob(pattern)
    )

    def register_schemas(self) -> None:
        schema.register()

    def plan(self, config: Config) -> Cell:
        task = task_of(config["env"])
        check(config, task)
        settings, algo, engine = settings_of(config), config["algo"], config["engine"]
        method, env = algo["name"], config["env"]["name"]
        steps = algo.get("steps") or algo.get("episodes", 0) * task.horizon
        module, colon, _ = config["env"]["gym_id"].partition(":")
        folder = config["baselines"]["dir"]
        baselines = config["baselines"] | {"dir": folder and str(Path(folder).expanduser().resolve())}
        return Cell(
            labels={"method": method, "env": env, "engine": engine, "hardware": config["hardware"]["name"]},
            config=settings | {"engine": engine, "hardware": config["hardware"]},
            outputs=outputs.expected(task, config),
            resources=baselines if method in ZOO else {},
            preload=preloads(engine, settings["algo"]),
            steps=steps or config["env"]["starts"],
            seconds=0.05 + steps * SECONDS_PER_STEP[engine] if steps else FIXED_SECONDS.get(method, 0.5),
            on_cpu=True,
            shown=["degree"],
            own_modules=[module.partition(".")[0]] if colon else [],
        )

    def arm_of(self, cell: Cell) -> str:
        return cell_name(cell.labels["env"], cell.labels["method"])

    def seeds(self, config: Config) -> Sequence[int]:
        method = config["algo"]["name"]
        if method not in TRAINED:
            return [0]  # These have nothing to draw.
        if config["seed"] != "fresh":
            return config["planned_seeds"]
        cohorts = frozen().cells.get(cell_name(config["env"]["name"], method), {}).get("cohorts", {})
        size = len(cohorts.get(COHORT, config["planned_seeds"]))
        return range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + config["cohorts"] * size)

    def prepare(self, cell: Cell) -> None:
        if cell.labels["method"] in ZOO:
            zoo, source = schema.Zoo(**cell.config["algo"]), schema.Baselines(**cell.resources)
            load_network(zoo, source, task_of(cell.config["env"]))

    def run(self, run: Run) -> Mapping[str, float]:
        from chebyshev_exp.unit import run_unit

        return run_unit(run)

    def analyse(self, evidence: Evidence, report: bool) -> None:
        from chebyshev_exp.results.publish import publish

        publish(evidence, report)
