import ast
import shutil
import subprocess
import sys
from importlib import metadata

import pytest
from packaging.utils import canonicalize_name

from lab import REPOSITORY
from replab.launchers.provenance.environment import package_versions, source_files

SAME_OBJECTS = """
import launchers.study, replab.launchers.study, replab_simd.lanes, replab.simd.lanes, replab.conf
assert launchers.study.Study is replab.launchers.study.Study is replab.Study
assert replab_simd.lanes is replab.simd.lanes
print(launchers.study.__file__)
"""


def python(lab, code):
    return subprocess.check_output([sys.executable, "-c", code], cwd=lab.path, env=lab.env, text=True).strip()


def pip(*arguments):
    # The dependencies and the build tool are those of this environment, so nothing is downloaded.
    offline = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
    subprocess.run([sys.executable, "-m", "pip", *arguments, *offline], check=True)


@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="needs a git checkout")
@pytest.mark.parametrize(
    "source", ["wheel", *(pytest.param(name, marks=pytest.mark.slow) for name in ("sdist", "git"))]
)
def test_an_installed_copy_runs_beside_a_users_own_conf_and_analysis(lab, tmp_path, source):
    if source == "sdist":
        build = [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path]
        subprocess.run(build, cwd=REPOSITORY, check=True)
        pip("wheel", *tmp_path.glob("*.tar.gz"), "--wheel-dir", tmp_path)
    if source == "wheel":
        pip("wheel", REPOSITORY, "--wheel-dir", tmp_path)
    pip("install", "--target", tmp_path / "site", *(list(tmp_path.glob("*.whl")) or [f"git+{REPOSITORY.as_uri()}"]))
    for name in ("conf", "analysis"):
        (lab.path / name).mkdir()
        (lab.path / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    stamp = tmp_path / "site/replab/COMMIT"
    stamp.write_text(stamp.read_text().strip() + "-installed")
    lab.env["PYTHONPATH"] = str(tmp_path / "site")
    if source == "wheel":  # Each copy would compile its kernels anew.
        assert "99.3941" in lab.run("chebyshev_exp", "algo=analytic", "report=true", "mlflow=false")
    else:
        assert "20 to run" in lab.run("chebyshev_exp", "dry_run=true")
    lab.example("anneal")
    lab.run("anneal.py", "-m", "hydra/launcher=replab", "hydra.launcher.mlflow=false", "hydra.launcher.report=true")
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=REPOSITORY, text=True).strip()
    [row] = lab.table(study="chebyshev" if source == "wheel" else "anneal")
    assert row["git_commit"].startswith(head) and "-installed" in row["git_commit"]
    assert python(lab, SAME_OBJECTS) == str(tmp_path / "site/replab/launchers/study.py")


def test_a_users_own_modules_are_not_hidden_and_the_released_names_work_beside_a_data_folder(lab):
    lab.write("launchers/job.sh", "")
    assert python(lab, SAME_OBJECTS).endswith("replab/launchers/study.py")
    for name in ("analysis/mine.py", "launchers/mine.py", "conf/mine.py"):
        lab.write(name, "x = 1")
    lab.write("later/replab_simd.py", "x = 1")
    lab.env["PYTHONPATH"] = f"{REPOSITORY}:{lab.path / 'later'}"
    uses = "import analysis.mine, launchers.mine, conf.mine, replab.analysis.tables, replab_simd; print(replab_simd.x)"
    assert python(lab, uses) == "1"


def test_importing_replab_is_light(lab):
    heavy = "{'torch', 'mlflow', 'pandas', 'numba'}"
    assert python(lab, f"import sys, replab; replab.study, replab.Run; print({heavy} & set(sys.modules))") == "set()"
    assert lab.run("replab", "--version") == f"replab {metadata.version('replab')}\n"


def test_every_package_that_the_source_imports_is_declared():
    sources = (path for path in source_files() if path.suffix == ".py")
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names = {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, "chebyshev_exp", "dyck_exp"}
    owners = metadata.packages_distributions()
    declared = {canonicalize_name(name) for name in package_versions()}
    assert not [name for name in names - {"replab"} if not declared & set(map(canonicalize_name, owners[name]))]


def test_the_first_releases_example_runs_unchanged_and_resumes_its_evidence(lab, tmp_path):
    example = shutil.copytree(
        REPOSITORY / "examples/bandit", tmp_path / "bandit", ignore=shutil.ignore_patterns("*.pyc")
    )
    assert sum(len(path.read_text().splitlines()) for path in example.rglob("*.*")) < 100
    pip("install", "--target", tmp_path / "site", example)
    lab.env["PYTHONPATH"] = str(tmp_path / "site")
    shutil.copytree(REPOSITORY / "tests/samples/format-1-bandit", lab.outputs / "bandit")
    assert "2 skipped, 8 to run" in lab.run("bandit_study", "-m", "epsilon=0.1,1", "seed=range")
    regrets = {(row["method"], row["seed"]): float(row["regret"]) for row in lab.table(study="bandit")}
    assert all(regrets["epsilon=0.1", seed] < regrets["epsilon=1.0", seed] for seed in "01234")
    assert len(lab.mirrored()) == 10
    assert "uses no device" in lab.run("bandit_study", "+hardware=cuda", code=2)
    del lab.env["PYTHONPATH"]
    lab.run("replab", "report")
    assert len(lab.table(study="bandit")) == 10 and (lab.outputs / "bandit/report.html").exists()
    lab.run("replab", "verify")
