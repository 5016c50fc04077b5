"""`hydra/launcher=replab`, with stock Hydra's launcher as the oracle."""

import json

import pytest
import yaml

LAUNCHER = ("-m", "hydra/launcher=replab", "hydra.launcher.mlflow=false")


def test_the_example_gives_stock_hydras_files_and_runs_nothing_twice(lab):
    lab.example("anneal")
    sweep = ("heat=1,5", "seed=0,1")
    lab.run("anneal.py", "-m", *sweep, "hydra.sweep.dir=stock")
    lab.run("anneal.py", "-m", "hydra/launcher=replab", *sweep)
    attempts = lab.evidence("anneal").attempts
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
                os.kill(os.getpid(), signal.SIGKILL) if config.train.seed else sys.exit(0)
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
