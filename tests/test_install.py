import ast
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lab import REPOSITORY
from replab.launchers.provenance.environment import source_files

CORE = REPOSITORY / "packaging/core"
STUDIES = {"chebyshev_exp", "dyck_exp"}
SOURCES = ["wheel", *(pytest.param(name, marks=pytest.mark.slow) for name in ("folder", "sdist", "git"))]
needs_git = pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="needs a git checkout")

WHERE = "import replab.launchers, replab.analysis, replab.conf, replab.simd; print(replab.__file__)"


def python(lab, code):
    return subprocess.check_output([sys.executable, "-c", code], cwd=lab.path, env=lab.env, text=True).strip()


def pip(*arguments):
    # The dependencies and the build tool are those of this environment, so nothing is downloaded.
    offline = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
    subprocess.run([sys.executable, "-m", "pip", *arguments, *offline], check=True)


def install(project, source, folder):
    """Into `folder`/site. The git URL gives the last commit, and the other sources the working tree."""
    wanted = project
    if source == "git":
        wanted = f"git+{REPOSITORY.as_uri()}" + "#subdirectory=packaging/core" * (project == CORE)
    elif source != "folder":
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", source, "-d", folder], cwd=project, check=True
        )
        [wanted] = folder.glob("replab*")
    pip("install", "--no-compile", "--target", folder / "site", wanted)


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def requirements(lines):
    parsed = (Requirement(line) for line in lines if not line.startswith("#"))
    return {canonicalize_name(requirement.name): requirement.specifier for requirement in parsed}


def pins(path):
    return {name: Version(str(pin)[2:]) for name, pin in requirements(path.read_text().splitlines()).items()}


@needs_git
@pytest.mark.parametrize("source", SOURCES)
def test_replab_core_is_the_tool_without_the_studies(lab, tmp_path, source):
    install(CORE, source, tmp_path)
    site = tmp_path / "site"
    installed = {path.relative_to(site) for path in site.glob("*/**/*") if path.is_file()}
    ours = {path.relative_to(REPOSITORY) for path in source_files()}
    of_studies = {path for path in ours if {*STUDIES, "chebyshev", "dyck"} & set(path.parts)}
    assert ours & installed == ours - of_studies
    lab.env["PYTHONPATH"] = str(site)
    lab.example("descent")
    lab.run("descent.py", "seed=0", "mlflow=false")
    [attempt] = lab.evidence("descent").attempts
    assert attempt.batch.environment["git_commit"] == (site / "replab/COMMIT").read_text().strip()
    assert "replab-core" in attempt.batch.environment["packages"]


def test_the_two_distributions_agree_and_pin_nothing():
    whole, core = project(REPOSITORY), project(CORE)
    assert all(whole[key] == core[key] for key in ("version", "requires-python", "scripts"))
    assert {*core["dependencies"], *core["optional-dependencies"]["hf-jobs"]} < set(whole["dependencies"])
    tested = pins(REPOSITORY / "constraints.txt")
    for name, allowed in requirements(whole["dependencies"]).items():
        assert tested[name] in allowed and {limit.operator for limit in allowed} <= {">=", "<"}


def test_the_lowest_versions_are_those_that_are_tested():
    lowest = pins(CORE / "lowest.txt")
    for name, allowed in requirements(project(CORE)["dependencies"]).items():
        assert [Version(limit.version) for limit in allowed if limit.operator == ">="] == [lowest[name]]
    assert not {"torch", "numba", "gymnasium", "stable-baselines3", "huggingface-hub"} & set(lowest)


def test_a_missing_optional_library_is_named_with_its_command(lab):
    lab.study("return 1.0")
    lab.edit("mine.py", "import replab", "sys.modules['huggingface_hub'] = None\nimport replab")
    output = lab.run("mine.py", "hydra/launcher=hf_jobs", code=2)
    assert "python -m pip install huggingface_hub" in output and not lab.outputs.exists()


@needs_git
@pytest.mark.parametrize("source", SOURCES[:1] + SOURCES[2:])
def test_an_installed_copy_runs_beside_a_users_own_conf_and_analysis(lab, tmp_path, source):
    install(REPOSITORY, source, tmp_path)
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
    assert python(lab, WHERE) == str(tmp_path / "site/replab/__init__.py")


def test_a_users_own_modules_are_not_hidden(lab):
    for name in ("analysis/mine.py", "launchers/mine.py"):
        lab.write(name, "x = 1")
    lab.env["PYTHONPATH"] = str(REPOSITORY)
    for name in ("analysis", "launchers"):
        lab.write(f"{name}/__init__.py", "")
    assert python(lab, "import replab.analysis.tables, analysis.mine, launchers.mine; print(analysis.mine.x)") == "1"


def test_importing_replab_hooks_no_import(lab):
    assert python(lab, "import sys; before = sys.meta_path[:]; import replab; print(sys.meta_path == before)") == "True"


def test_importing_replab_is_light(lab):
    heavy = "{'torch', 'mlflow', 'pandas', 'numba'}"
    assert python(lab, f"import sys, replab; replab.study, replab.Run; print({heavy} & set(sys.modules))") == "set()"
    assert lab.run("replab", "--version") == f"replab {metadata.version('replab')}\n"


@pytest.mark.parametrize("folder", [REPOSITORY, CORE])
def test_every_package_that_the_source_imports_is_declared(folder):
    left_out = {*STUDIES, "simd"} if folder == CORE else set()
    sources = (path for path in source_files() if path.suffix == ".py" and not left_out & set(path.parts))
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names = {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, *STUDIES, "replab"}
    owners, about = metadata.packages_distributions(), project(folder)
    optional = [line for name, lines in about["optional-dependencies"].items() if name != "dev" for line in lines]
    # The tool imports torch only where a study asks for a GPU, and after require_library.
    declared = {*requirements(about["dependencies"] + optional), "torch"}
    assert not [name for name in names if not declared & set(map(canonicalize_name, owners[name]))]


def test_the_packaged_example_resumes_its_evidence_of_format_1(lab, tmp_path):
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
