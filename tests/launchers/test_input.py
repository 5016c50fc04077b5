import os
import random
import re

import pytest
import torch
from hydra import compose
from omegaconf import OmegaConf

from constructed import plan
from lab import REPOSITORY
from replab.launchers.model.errors import InputError
from replab.launchers.planning.planner import Planner
from replab.launchers.planning.study import load_study
from replab.launchers.planning.study_composer import StudyComposer
from replab.launchers.planning.study_reader import StudyReader

REFUSED = {
    "seed=rnage": "rnage",
    "seed=0,0": "repeats",
    "seed=-1": "from 0",
    "seed=0123": "0123",
    "seed=1.5": "1.5",
    "seed=range(5,5)": "empty",
    "seed=range(0,1000000000)": "100,000 units",
    "seed=range(0,60000) degree=1,2": "100,000 units",
    "+sead=1": "sead",
    "sead=1": "sead",
    "+algo.lerning_rate=1": "lerning_rate",
    "algo=ch_arz": "ch_ars",
    "degree=-1": "degree=-1",
    "degree=100000": "1,000,000 coefficients",
    "algo.learning_rate=nan": "finite",
    "algo.learning_rate=fast": "learning_rate",
    "algo.n_top=5": "above",
    "env=pendulum algo=analytic": "does not exist",
    "env.gym_id=Pendulum-v1": "env.name",
    "engine=jax": "sb3",
    "workers=0": "positive",
    "hydra/launcher=submitit_local": "not supported",
    "hydra/sweeper=optuna": "hydra/sweeper=optuna is not supported",
    "hydra.sweep.dir=elsewhere": "output_dir",
    "hydra.run.dir=elsewhere": "output_dir",
    "hydra.job.chdir=true": "hydra.job.chdir",
    "hydra.job.name=other": "hydra.job.name",
    "hydra/job_logging=disabled": "hydra/job_logging",
    "hydra.job_logging.formatters.simple.format=x": "stdout.txt",
    "+hydra.sweeper.params.degree=2": "sweep",
    "hydra/launcher=replab hydra.launcher.seed_key=x": "Hydra application",
    "hydra.job.env_copy=[NOT_SET_ANYWHERE]": "NOT_SET_ANYWHERE",
    "hardware.name=t4": "hardware.name=t4",
    "algo.steps=1.5": "algo.steps",
    "code=rerum": "rerun",
    "units_per_gpu=2": "GPU",
    "env.name=${hydra:runtime.output_dir}": "run.folder",
    "experiment=protocol degree=4": "degree would differ",
}


def plan_sweep(composer, overrides):
    planner = Planner(StudyReader(composer))
    return planner.sweep(planner.read(overrides))


@pytest.mark.parametrize(("overrides", "cause"), REFUSED.items())
def test_bad_input_is_refused_with_its_cause(overrides, cause):
    with pytest.raises(InputError, match=cause):
        plan("chebyshev", *overrides.split())


@pytest.mark.parametrize(
    "override", ["seed=rnage", "algo=ch_arz", "hardware=mps", "output_dir=file/below", "--nonsense"]
)
def test_a_refusal_is_one_line_and_leaves_no_folder(lab, override):
    if override == "hardware=mps" and torch.backends.mps.is_available():
        pytest.skip("this machine has the device")
    (lab.path / "file").touch()
    [line] = lab.run("chebyshev_exp", "-m", override, code=2).splitlines()
    assert line.startswith("error: ")
    assert [path.name for path in lab.path.iterdir()] == ["file"]


def test_every_way_to_name_the_planned_seeds_gives_the_same_units():
    listed = "seed=" + ",".join(str(123 * index) for index in range(20))
    forms = [(), ("seed=range",), ("seed=range(0,2460,123)",), (listed, "degree=3", "algo.learning_rate=1.8e-2")]
    assert len({tuple(unit.id for unit in plan("chebyshev", *form)) for form in forms}) == 1


def test_range_means_each_cells_own_seeds():
    assert len(plan("chebyshev", "env=mountaincar,pendulum", "algo=ch_ars,ch_ppo", "seed=range")) == 100
    assert len({unit.id for unit in plan("chebyshev", "degree=range(0,4)", "engine=fast,sb3", "seed=0")}) == 8


@pytest.mark.parametrize("study", ["chebyshev", "dyck"])
@pytest.mark.slow
def test_every_option_of_every_group_composes(study):
    composer = StudyComposer(load_study(study))
    for group in ("env", "algo", "degree", "seed", "engine", "hardware", "profile", "experiment", "arm", "cohort"):
        for option in composer.choices(group):
            extra = ["env=pendulum"] if option in ("zoo_ars_corrected", "zoo_tqc") else []
            extra += ["engine=sb3"] if option in ("cartpole", "acrobot") else []
            assert plan_sweep(composer, [f"{group}={option}", *extra]).units


@pytest.mark.parametrize(
    ("flags", "shown"), [(["--help"], "ch_reinforce"), (["--cfg", "job", "degree=4"], "degree: 4")]
)
def test_hydras_flags_work(lab, flags, shown):
    assert shown in lab.run("chebyshev_exp", *flags)


def plan_own_experiment(folder, text, encoding="utf-8", newline="\n"):
    (folder / "experiment").mkdir(parents=True)
    (folder / "experiment/mine.yaml").write_text(text, encoding, newline=newline)
    return plan_sweep(StudyComposer(load_study("chebyshev"), user_dir=str(folder)), ["experiment=mine"]).units


@pytest.mark.parametrize("opening", ["", "# Où\n", "---\n"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_users_yaml_works_as_it_is_really_saved(tmp_path, opening, encoding, newline):
    text = f"{opening}# @package _global_\ndegree: 4\nalgo:\n  n_top: 2\n"
    units = plan_own_experiment(tmp_path / "mes expériences (2)", text, encoding, newline)
    assert [unit.id for unit in units] == [unit.id for unit in plan("chebyshev", "degree=4", "algo.n_top=2")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# @package _global_\ndegre: 4", "degre"),
        ("# @package _global_\nworkers: many", "many"),
        ("a: [", "YAML"),
        ("degree: 4", "@package"),
    ],
)
def test_a_mistake_in_a_users_yaml_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        plan_own_experiment(tmp_path, text)


def ids(*overrides, study="chebyshev"):
    return [unit.id for unit in plan(study, *overrides)]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("seed=sort(range(3,13,3),reverse=true)", "seed=12,9,6,3"),
        ("seed=sort(sweep=range(12,2,-3))", "seed=3,6,9,12"),
        ("seed=int(choice(1.0,2.0))", "seed=1,2"),
        ("++seed=1,2", "seed=1,2"),
        ("algo.steps=1e4", "algo.steps=10000"),
        ("planned_seeds=[1e1]", "seed=10"),
        ("+experiment=paper", "experiment=paper"),
        ("algo=glob(ch_*,exclude=*force)", "algo=ch_ars,ch_ppo"),
        ("algo={n_top:2} ++degree=4", "algo.n_top=2 degree=4"),
        ("degree=${algo.n_delta}", "degree=4"),
        ("degree=${oc.env:OMP_NUM_THREADS}", "degree=1"),
        ("env.name=${hydra:runtime.choices.algo}", "env.name=ch_ars"),
        ("env.name=${hydra:job.name} hydra.job.chdir=false", "env.name=chebyshev"),
        ("seed=7 algo.n_delta=${seed}", "seed=7 algo.n_delta=7"),
    ],
)
def test_hydras_grammar_and_resolvers(written, meant):
    assert ids(*written.split()) == ids(*meant.split())


def test_a_signed_zero_is_the_control_arm():
    assert ids("arm=p0", "model.p=-0.0", study="dyck") == ids("arm=p0", study="dyck")


def test_the_protocol_is_the_papers_units():
    assert sorted(ids("experiment=protocol")) == sorted(ids("experiment=paper"))


def test_derived_cells_are_exactly_what_hydra_composes():
    choices = [
        ["env=pendulum", "env=mountaincar"],
        ["profile=toy", "engine=sb3", "experiment=odds", "seed=fresh", "hardware=t4"],
        ["algo.steps=77", "++algo.n_top=2", "algo={n_delta:5}", "algo.learning_rate=1"],
        ["+env.kwargs.g=9.5", "+env.kwargs={a:[1,2]}", "env.name='a b'", "env.observation_low=[0,1]"],
        ["env.degree=5", "cohorts=${algo.n_delta}", "planned_seeds=[3,4]", "baselines.dir=x", "workers=null"],
    ]
    composer, rng = StudyComposer(load_study("chebyshev")), random.Random(0)
    for _ in range(20):
        overrides = [rng.choice(options) for options in rng.sample(choices, 4)]
        stock = OmegaConf.to_container(compose("config", overrides), resolve=True)
        assert repr(OmegaConf.to_container(composer.job(overrides).task, resolve=True)) == repr(stock)


def test_cells_that_look_alike_are_named_by_what_differs():
    names = {unit.cell.name for unit in plan("chebyshev", "algo.steps=20000,40000", "seed=0")}
    assert names == {f"ch_ars mountaincar fast cpu toy algo.steps={steps}" for steps in (20000, 40000)}


def test_a_launcher_inside_one_of_the_swept_experiments_is_refused(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/here.yaml").write_text("# @package _global_\ndegree: 2")
    (tmp_path / "experiment/away.yaml").write_text("# @package _global_\ndefaults: [override /hydra/launcher: hf_jobs]")
    composer = StudyComposer(load_study("chebyshev"), user_dir=str(tmp_path))
    assert plan_sweep(composer, ["experiment=away"]).backend["name"] == "hf_jobs"
    with pytest.raises(InputError, match="hydra/launcher differs within this sweep"):
        plan_sweep(composer, ["experiment=here,away"])


def test_one_module_uses_the_private_parts_of_hydra():
    sources = (path for name in ("launchers", "analysis", "replab") for path in (REPOSITORY / name).rglob("*.py"))
    users = {path.name for path in sources if re.search(r"(import|from) (hydra|omegaconf)\._[a-z]", path.read_text())}
    assert users == {"hydra_internals.py"}


@pytest.mark.parametrize(
    ("name", "values", "is_hidden", "counts"),
    [
        ("LABEL_KEY", ("coarse_label", "fine_label"), False, True),
        ("MY_KEY", ("x7-Qp!z9", "k2-Wm!r4"), True, True),
        ("HF_TOKEN", ("hf_" + "aB3x" * 9, "hf_" + "Zk7q" * 9), True, False),
    ],
)
def test_only_a_credential_leaves_the_identity_and_planning_sets_no_variable(
    monkeypatch, name, values, is_hidden, counts
):
    composer, sweeps = StudyComposer(load_study("chebyshev")), []
    for value in values:
        monkeypatch.setenv(name, value)
        before = dict(os.environ)
        sweeps.append(plan_sweep(composer, [f"env.name=${{oc.env:{name}}}", "+hydra.job.env_set.API_KEY=Zk7qaB3x9"]))
        assert dict(os.environ) == before
    assert (sweeps[0].units[0].id != sweeps[1].units[0].id) == counts
    assert (values[0] not in repr(sweeps[0].cells[0].settings)) == is_hidden
