import shutil
import subprocess
import sys

import pytest

from lab import REPOSITORY


def pip(*arguments):
    # The dependencies and the build tool are those of this environment, so nothing is downloaded.
    offline = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
    subprocess.run([sys.executable, "-m", "pip", *arguments, *offline], check=True)


@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="needs a git checkout")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_beside_a_users_own_conf_and_analysis(lab, tmp_path, source):
    if source == "wheel":
        pip("wheel", REPOSITORY, "--wheel-dir", tmp_path)
    pip("install", "--target", tmp_path / "site", *(list(tmp_path.glob("*.whl")) or [f"git+{REPOSITORY.as_uri()}"]))
    for name in ("conf", "analysis"):
        (lab.path / name).mkdir()
        (lab.path / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    stamp = tmp_path / "site/replab/COMMIT"
    stamp.write_text(stamp.read_text().strip() + "-installed")
    lab.env["PYTHONPATH"] = str(tmp_path / "site")
    assert "98.9503" in lab.run("chebyshev_exp", "-m", "algo=ch_ars", "seed=range", "report=true")
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=REPOSITORY, text=True).strip()
    assert all(row["git_commit"].startswith(head) for row in lab.table(study="chebyshev"))
    assert "-installed" in lab.table(study="chebyshev")[0]["git_commit"]
    assert len(lab.mirrored()) == 20


def test_a_third_study_gets_everything_from_its_own_package(lab, tmp_path):
    example = shutil.copytree(
        REPOSITORY / "examples/bandit", tmp_path / "bandit", ignore=shutil.ignore_patterns("*.pyc")
    )
    assert sum(len(path.read_text().splitlines()) for path in example.rglob("*.*")) < 100
    pip("install", "--target", tmp_path / "site", example)
    lab.env["PYTHONPATH"] = str(tmp_path / "site")
    lab.run("bandit_study", "-m", "seed=0,1")
    assert "2 skipped, 8 to run" in lab.run("bandit_study", "-m", "epsilon=0.1,1", "seed=range")
    regrets = {(row["method"], row["seed"]): float(row["regret"]) for row in lab.table(study="bandit")}
    assert all(regrets["epsilon=0.1", seed] < regrets["epsilon=1.0", seed] for seed in "01234")
    assert len(lab.mirrored()) == 10
    lab.run("replab", "verify")
