"""Jobs that share their composition are what stock Hydra composes for each of them."""

import random
from dataclasses import dataclass, field

import pytest
import yaml
from hydra import initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf, flag_override

from replab.launchers.model.errors import InputError
from replab.launchers.planning.hydra_internals import globals_kept
from replab.launchers.planning.planner import Planner
from replab.studies.application.config import rebuild
from replab.studies.application.reader import ApplicationReader
from replab.studies.application.study import Application
from replab.studies.scripts import Script

GLOBAL = "# @package _global_\n"
FILES = {
    "main": {
        "defaults": ["_self_", {"model": "small"}, {"optimiser": "typed"}, {"optional pair": "${model}"}],
        "seed": 0,
        "rate": 0.1,
        "name": "run-${seed}",
        "twice": "${model.width}",
        "sizes": [1, 2],
        "hydra": {"sweep": {"dir": "sweep", "subdir": "${hydra.job.num}/${name}/${hydra.job.override_dirname}"}},
    },
    "model/small": {"width": 1},
    "model/large": {"width": 8, "depth": 2},
    "pair/large": {"paired": True},
    "experiment/plain": {"rate": 0.5, "defaults": [{"override /model": "large"}]},
    "experiment/noisy": {"hydra": {"verbose": True, "job": {"env_set": {"WIDTH": "${model.width}"}}}},
    "experiment/quiet": {"defaults": [{"override /hydra/job_logging": "disabled"}]},
}
OVERRIDES = [
    ["model=small", "model=large", "~model", "+model@other=large", "model={width:3}", "model=[small,large]"],
    ["+experiment=plain", "+experiment=noisy", "+experiment=quiet"],
    ["rate=1", "++rate=null", "~rate", "rate=${optimiser.rate}", "+rate=2", "sizes.0=5", "sizes=[3]"],
    ["optimiser.rate=1", "optimiser.steps=x", "+optimiser.more=1", "model.depth=4", "++model.depth={a:1}"],
    ["name=fixed", "+note='a b'", "+where=${hydra:runtime.choices.model}", "++seed=9"],
]


@dataclass
class Optimiser:
    rate: float = 0.1
    steps: int = 3
    betas: list[float] = field(default_factory=lambda: [0.9])


@pytest.fixture
def reader(tmp_path):
    for name, content in FILES.items():
        path = tmp_path / f"{name}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(GLOBAL * name.startswith("experiment") + yaml.safe_dump(content, sort_keys=False))
    with globals_kept(), initialize_config_dir(str(tmp_path), version_base=None):
        ConfigStore.instance().store("typed", Optimiser, group="optimiser")
        loader = GlobalHydra.instance().config_loader()
        master = loader.load_configuration("main", ["hydra/launcher=replab"], RunMode.MULTIRUN)
        yield ApplicationReader(
            Application("main", None, Script.of({"__file__": tmp_path / "main.py"})), loader, master
        )
        HydraConfig.instance().cfg = None
        del ConfigStore.instance().repo["optimiser"]


def stock_job(reader, overrides):
    return reader.composer.loader.load_sweep_config(reader.master, overrides)


def random_overrides(rng):
    return [rng.choice(options) for options in rng.sample(OVERRIDES, rng.randrange(1, 5))]


def test_a_job_is_what_stock_hydra_composes_or_is_refused_as_there(reader):
    rng, refused = random.Random(0), 0
    for _ in range(30):
        overrides = random_overrides(rng)
        try:
            stock = OmegaConf.to_container(stock_job(reader, overrides))
        except HydraException:
            refused += 1
            with pytest.raises(InputError):
                reader.composer.job(overrides)
            continue
        assert repr(OmegaConf.to_container(reader.composer.job(overrides).whole())) == repr(stock), overrides
    assert 0 < refused < 20


@pytest.mark.parametrize("overrides", [["model=large"], ["+experiment=noisy", "rate=3"], ["name=fixed", "++seed=9"]])
def test_each_seed_gets_stock_hydras_config_and_folder(reader, overrides):
    jobs = [[f"seed={seed}", *overrides, f"optimiser.rate={rate}"] for seed in (4, 0, -2) for rate in (1, 2)]
    units = Planner(reader).jobs(reader.settings_of(jobs, 10)).units
    assert sorted(unit.number for unit in units) == list(range(10, 16))
    for unit in units:
        stock = stock_job(reader, jobs[unit.number - 10])
        with flag_override(stock.hydra, "readonly", False):
            stock.hydra.job.num = unit.number
        assert unit.link == f"sweep/{stock.hydra.sweep.subdir}"
        assert unit.overrides == ["hydra.mode=RUN", *stock.hydra.overrides.task]
        ours, _ = rebuild(unit.cell.delivery.exact, {}, unit.seed)
        assert ours == OmegaConf.masked_copy(stock, [key for key in stock if key != "hydra"])


def test_seeds_and_values_are_not_composed_again(reader, monkeypatch):
    composed = []
    whole = reader.composer.loader.load_configuration
    monkeypatch.setattr(reader.composer.loader, "load_configuration", lambda *a: composed.append(a) or whole(*a))
    jobs = [[f"model={model}", f"rate={n}", f"seed={n % 3}"] for model in ("small", "large") for n in range(9)]
    assert len(Planner(reader).jobs(reader.settings_of(jobs, 0)).units) == 18
    assert len(composed) == 1
