"""`hydra/launcher=replab`, with stock Hydra's launcher as the oracle."""

import json
import random
import re
from dataclasses import dataclass, field

import pandas as pd
import pytest
import yaml
from hydra import compose, initialize
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from omegaconf import OmegaConf

import replab
from mirrored import Store
from replab.launchers.evidence.plan import Plan
from replab.launchers.model.config import fingerprint
from replab.launchers.planning.hydra_internals import globals_kept
from replab.launchers.planning.planner import Planner
from replab.studies.application.config import rebuild
from replab.studies.application.reader import ApplicationReader
from replab.studies.application.study import Application
from replab.studies.scripts import Script

LAUNCHER = ("-m", "hydra/launcher=replab", "hydra.launcher.mlflow=false")


def test_the_example_gives_stock_hydras_files_and_runs_nothing_twice(lab):
    lab.example("anneal")
    sweep = ("heat=1,5", "seed=0,1")
    lab.run("anneal.py", "-m", *sweep, "hydra.sweep.dir=stock")
    lab.run("anneal.py", "-m", "hydra/launcher=replab", *sweep)
    attempts = sorted(lab.evidence("anneal").attempts, key=lambda attempt: attempt.unit.number)
    assert [a.read("answer.txt") for a in attempts] == [
        (lab.path / f"stock/{n}/answer.txt").read_bytes() for n in range(4)
    ]
    assert b"settled at" in attempts[3].read("anneal.log") and list(attempts[3].metrics) == ["value"]
    assert yaml.safe_load(attempts[3].read(".hydra/overrides.yaml")) == ["heat=5", "seed=1"]
    assert len({attempt.unit.cell.id for attempt in attempts}) == 2 and len(lab.mirrored()) == 4
    assert "4 skipped, 0 to run" in lab.run("anneal.py", *LAUNCHER, *sweep)
    assert "equal" in lab.run("replab", "rerun", attempts[0].id)


def test_a_job_sees_the_config_that_stock_hydra_gives_and_a_crash_spares_the_others(lab):
    lab.write(
        "app.py",
        """
        import json, os, pathlib, signal, sys
        from dataclasses import dataclass
        import hydra, replab
        from hydra.core.config_store import ConfigStore
        from omegaconf import OmegaConf

        @dataclass
        class Model:
            width: int = 4

        @hydra.main(config_path="conf", config_name="config", version_base=None)
        def main(config):
            if os.path.exists(f"{hydra.utils.get_original_cwd()}/fault-{config.train.seed}"):
                os.kill(os.getpid(), signal.SIGKILL) if config.train.seed else sys.exit(3)
            assert isinstance(OmegaConf.to_object(config.model), Model) and OmegaConf.is_missing(config, "later")
            assert config.here == os.getcwd() and config.stamp
            seen = [config.name, config.twice, config.text, config.rates[10], config.again, os.environ["FOO"]]
            pathlib.Path("seen.json").write_text(json.dumps(seen))
            if config.logs:
                replab.current_run().log(1, x=2)

        if __name__ == "__main__":
            OmegaConf.register_new_resolver("twice", lambda x: 2 * x)
            ConfigStore.instance().store(group="model", name="small", node=Model)
            main()
        """,
    )
    lab.write(
        "conf/config.yaml",
        r"""
        defaults: [{model: small}, _self_]
        train: {seed: 0}
        name: run-${train.seed}
        again: ${name}
        twice: ${twice:${model.width}}
        text: \${literal}
        rates: {10: 0.1}
        here: ${hydra:runtime.output_dir}
        stamp: ${now:%H%M%S%f}
        later: ???
        broken: ${nothing}
        logs: false
        hydra: {job: {chdir: true, env_set: {FOO: "${hydra.job.name}"}}}
        """,
    )
    sweep = ("train.seed=0,1,2", "model.width=8")
    ours = ("app.py", *LAUNCHER, *sweep, "hydra.launcher.seed_key=train.seed", "logs=true")
    lab.run("app.py", "-m", *sweep, "hydra.sweep.dir=stock")
    lab.arm("fault-0", "fault-1")
    assert "1 succeeded, 2 failed" in lab.run(*ours, code=1)
    lab.disarm("fault-0", "fault-1")
    assert "1 skipped, 2 to run" in lab.run(*ours, "hydra.launcher.retry=true")
    [results] = lab.evidence("app").results.values()
    for attempt in results:
        stock = json.loads((lab.path / f"stock/{attempt.unit.seed}/seen.json").read_text())
        assert (json.loads(attempt.read("seen.json")), attempt.curve()) == (stock, [{"step": 1, "x": 2}])
    assert len(results) == 3


@pytest.mark.slow
def test_optuna_gets_stored_results_back(lab):
    lab.example("anneal")
    search = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.sampler.seed=0", "heat=interval(1,9)")

    def best(folder, *launcher):
        lab.run("anneal.py", *launcher, *search, f"hydra.sweep.dir={folder}")
        return yaml.safe_load((lab.path / folder / "optimization_results.yaml").read_text())

    assert best("stock", "-m") == best("first", *LAUNCHER) == best("second", *LAUNCHER)
    assert len(lab.evidence("anneal").attempts) == 4


ORDERED = """
import json, logging, os, pathlib, sys
import hydra
from hydra.core.hydra_config import HydraConfig

@hydra.main(version_base=None, config_path=".", config_name="app")
def main(config):
    job = HydraConfig.get().job
    logging.getLogger("library").debug("chatter")
    saw = [repr(config), job.num, job.id, job.override_dirname, os.environ.get("CUDA_VISIBLE_DEVICES")]
    saw.append(list(hydra.compose("app").steps))
    pathlib.Path(HydraConfig.get().runtime.output_dir, "saw.json").write_text(json.dumps(saw))
    print(sys.argv[1:])
    return sys.exit(0) if config.seed == 2 else float(config.value)

if __name__ == "__main__":
    main()
"""
ORDERED_CONFIG = """
seed: 0
value: 1
steps: {times: 10, plus: 3}
rates: {10: 0.1, 5: 0.2}
hydra:
  sweep: {subdir: "job_${hydra.job.num}"}
  job: {env_set: {CUDA_VISIBLE_DEVICES: "${hydra.job.num}"}}
"""


@pytest.fixture
def ordered(lab):
    lab.write("app.py", ORDERED)
    lab.write("app.yaml", ORDERED_CONFIG)
    return lambda *words, code=0: lab.run("app.py", *LAUNCHER, *words, code=code)


def test_each_job_has_its_own_number_name_and_folder_as_under_stock_hydra(lab, ordered):
    lab.run("app.py", "-m", "seed=0,1,2", "hydra.sweep.dir=stock")
    printed = ordered("seed=0,1,2", "hydra.sweep.dir=ours", "hydra.sweeper.max_batch_size=2")
    assert re.findall(r"\d succeeded\. Tables", printed) == ["3 succeeded. Tables"]
    assert "0 to run" in ordered("seed=0,1,2", "hydra.sweep.dir=again")
    attempts = lab.evidence("app").attempts
    assert len(attempts) == 3
    for attempt in attempts:
        stock, *ours = (lab.path / name / f"job_{attempt.unit.seed}" for name in ("stock", "ours", "again"))
        assert [folder.resolve() for folder in ours] == [attempt.folder.resolve()] * 2
        assert attempt.read("saw.json") == (stock / "saw.json").read_bytes() and attempt.status == "succeeded"
        printed = attempt.read("stdout.txt").decode()
        assert printed == f"['hydra.sweep.dir=ours', 'seed={attempt.unit.seed}']\n"


def test_keys_in_another_order_are_not_taken_for_the_stored_config_in_silence(lab, ordered):
    ordered()
    lab.edit("app.yaml", "{times: 10, plus: 3}", "{plus: 3, times: 10}")
    assert "order or the types" in ordered()


def test_a_launcher_inside_one_of_the_swept_experiments_is_refused(lab, ordered):
    lab.write("experiment/a.yaml", "# @package _global_\nvalue: 2")
    lab.write("experiment/b.yaml", "# @package _global_\nhydra: {launcher: {workers: 1}}")
    assert "only one launcher" in ordered("+experiment=a,b", code=2) and not lab.outputs.exists()


def test_an_application_gets_a_protocol_and_a_verdict(lab):
    lab.example("anneal")
    lab.write(
        "anneal.protocol.yaml",
        """
        seeds: range(100,103)
        arms: {cool: {heat: 1}, hot: {heat: 5}}
        claims: [{name: less, test: paired_t, metric: value, treated: hot, control: cool, better: lower, alpha: 0.05}]
        """,
    )
    lab.run("replab", "lock", "anneal.py")
    assert "use another seed" in lab.run(
        "anneal.py", *LAUNCHER, "heat=5", "seed=100", "hydra.launcher.foreground=true", code=2
    )
    lab.run("anneal.py", *LAUNCHER, "heat=5", "seed=100")
    assert "1 skipped, 5 to run" in lab.run("replab", "run", "anneal.py", "mlflow=false", "workers=2")
    [claim] = lab.table("claims", "anneal")
    assert claim["verdict"] in ("supported", "not_supported") and (claim["n"], claim["grade"]) == ("3", "full")


def test_a_python_caller_gets_what_the_jobs_returned_even_infinity(lab):
    lab.write(
        "driver.py",
        """
        from hydra_zen import builds, instantiate, launch, make_config

        class Scale:
            def __init__(self, by):
                self.by = by

        OFFSET = 1

        def task(config):
            return {"loss": instantiate(config.scale).by + OFFSET, "note": "0012", "pair": (1, 2)}

        overrides = ["scale.by=1,inf", "hydra/launcher=replab", "hydra.launcher.mlflow=false"]
        [jobs] = launch(make_config(scale=builds(Scale, by=0.0)), task, overrides, multirun=True, version_base="1.3")
        print([job.return_value for job in jobs])
        """,
    )
    pytest.importorskip("hydra_zen")
    wanted = [{"loss": loss, "note": "0012", "pair": (1, 2)} for loss in (2, float("inf"))]
    assert lab.run("driver.py").endswith(f"{wanted}\n")
    lab.edit("driver.py", "OFFSET = 1", "OFFSET = 2")
    again = lab.run("driver.py")
    assert "OFFSET" in again
    assert "[{'loss': 3," in again


@dataclass(frozen=True)
class Optimiser:
    rate: float = 0.1
    steps: int = "${oc.env:REPLAB_TEST_STEPS,7}"
    gone: int = 0


@dataclass
class Schema:
    defaults: list = field(default_factory=lambda: ["_self_"])
    seed: int = 0
    optimiser: Optimiser = field(default_factory=Optimiser)
    several: list[Optimiser] = field(default_factory=lambda: [Optimiser()])
    free: dict = field(default_factory=dict)


def random_yaml(rng, depth):
    leaves = [1, 1.0, -0.0, float("inf"), "0012", "", None, True, "???", "${seed}", r"\${text}", b"x", [], {}]
    if not depth or rng.random() < 0.3:
        return rng.choice(leaves)
    items = [random_yaml(rng, depth - 1) for _ in range(3)]
    return (
        items
        if rng.random() < 0.3
        else dict(zip(rng.sample(["b", "a", "!", 10, 5, 0.5, "defaults"], 3), items, strict=True))
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_configs_arrive_as_they_were_composed(seed):
    with globals_kept(), initialize(version_base=None):
        ConfigStore.instance().store("random", Schema(free={"tree": random_yaml(random.Random(seed), 3)}))
        loader = GlobalHydra.instance().config_loader()
        master = loader.load_configuration("random", ["hydra/launcher=replab"], RunMode.MULTIRUN)
        study = Application("random", None, Script.of({"__file__": __file__}))
        [unit] = Planner(ApplicationReader(study, loader, master)).units(["++added=1"], [3])
        ours, _ = rebuild(json.loads(json.dumps(unit.cell.delivery.exact)), {}, seed=4)
        stock = compose("random", ["seed=4", "++added=1"])
    for resolve in (False, True):
        assert repr(OmegaConf.to_container(ours, resolve=resolve)) == repr(
            OmegaConf.to_container(stock, resolve=resolve)
        )
    assert OmegaConf.to_object(ours.several) == [Optimiser(steps=7)] and OmegaConf.is_readonly(ours.optimiser)


def test_config_groups_name_the_cells_and_are_columns(lab):
    lab.write("conf/config.yaml", "defaults: [{model: small}, {loss: square}, _self_]\nseed: 0\nrate: 1\n7: seven\n")
    lab.write("conf/loss/square.yaml", "power: 2\n")
    for option, width in {"small": 1, "twin": 1, "large": 8}.items():
        lab.write(f"conf/model/{option}.yaml", f"width: {width}\ndepth: {width}\n")
    lab.write(
        "app.py",
        """
        import hydra, replab

        @hydra.main(config_path="conf", config_name="config", version_base=None)
        def main(config):
            replab.current_run().log(0, error=config.model.width)
            return {"loss": config.model.width * config.rate + config.seed}

        main()
        """,
    )
    printed = lab.run("app.py", "-m", "hydra/launcher=replab", "model=small,large", "rate=1,2", "seed=0,1")
    assert "succeeded app model=large rate=2 seed=1" in printed and "model.width" not in printed
    shown, columns = Store(lab.path / "outputs/mlflow.db", "app").view(printed)
    assert (shown[0].info.run_name, shown[0].data.params["model"]) == ("seed=0 app model=small rate=1", "small")
    assert columns[2:4] == ["params.`model`", "params.`rate`"]

    runs, curves = (load(lab.path / "outputs") for load in (replab.load_runs, replab.load_curves))
    for table in (runs, curves, pd.read_csv(lab.path / "outputs/app/runs/tables/training_runs.csv")):
        assert dict(zip(table["model"], table["model.width"], strict=True)) == {"small": 1, "large": 8}
        assert set(table["choice.loss"]) == {"square"}
        assert "app model.depth=8 model.width=8 rate=2" in set(table["cell"])
    compared = replab.compare(runs[runs["rate"] == 2], metric="loss", by="model")
    assert compared.groups.set_index("group")["mean"].to_dict() == {"model=large": 16.5, "model=small": 2.5}
    assert "also differ" not in str(compared)
    lab.run("replab", "report")
    assert "model=large rate=2" in (lab.path / "outputs/app/report.html").read_text()

    # Two options of the same content are two units. What tells them apart must not hold the time or the folder.
    twins = (*LAUNCHER, "model=small,twin", "+stamp=${now:%f}")
    assert "2 to run" in lab.run("app.py", *twins) and "0 to run" in lab.run("app.py", *twins)
    marks = [cell.implied for cell in lab.evidence("app").cells.values() if cell.implied]
    assert marks == [{"hydra.runtime.choices.model (as composed)": repr(option)} for option in ("small", "twin")]


def test_a_key_named_seed_tells_units_apart_where_it_is_not_their_seed(lab):
    lab.write("app.yaml", "seed: null\nmodel: {seed: 0}")
    lab.write(
        "app.py",
        """
        import hydra

        @hydra.main(config_path=".", config_name="app", version_base=None)
        def main(config):
            return 99 if config.seed is None else 10 * config.seed + config.model.seed

        main()
        """,
    )
    lab.run("app.py", *LAUNCHER)
    lab.run("app.py", *LAUNCHER, "seed=0")
    lab.run("app.py", *LAUNCHER, "seed=1,2", "model.seed=3,4", "hydra.launcher.seed_key=model.seed")
    assert sorted(attempt.metrics["value"] for attempt in lab.evidence("app").all_results) == [0, 13, 14, 23, 24, 99]


def test_such_a_unit_keeps_the_id_that_format_3_gave_it():
    cell = {"labels": {"method": "app"}, "config": {"seed": None, "rate": 1}, "standing": {}, "outputs": None}
    stored = {"format": 3, "study": "app", "command": "", "cells": {"a": cell}, "units": [{"cell": "a", "seed": 0}]}
    assert Plan.from_json(stored, "").units[0].id == fingerprint({"seed": 0, "rate": 1})[:16]
