"""`replab lock` and `replab run` tell from a script's text whether it has a study."""

import contextlib
import sys

import pytest

from replab.launchers.model.errors import InputError
from replab.studies.finding import planner_for

RAN = "open('ran', 'w').close()\nraise SystemExit(7)\n"
MAIN = "import hydra\n@hydra.main()\ndef main(config): ...\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with contextlib.chdir(tmp_path):
        yield


@pytest.mark.parametrize("name", ["train.py", "train.py:main", "train"])
@pytest.mark.parametrize(
    "text",
    ["", "import replab, optuna\nstudy = optuna.create_study()\n", "import hydra\n# @hydra.main\nhydra.compose()\n"],
)
def test_a_script_without_a_study_is_refused_and_not_run(tmp_path, name, text):
    (tmp_path / "train.py").write_text(RAN + text)
    with pytest.raises(InputError, match=r"train\.study\.yaml"):
        planner_for(name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text",
    [MAIN, "import hydra as h\nh.main\n", "from hydra import main\n", "from inner import main\n", "import outer\n"],
)
def test_an_application_is_found_behind_other_names_and_modules(lab, text, monkeypatch):
    monkeypatch.setattr("replab.studies.finding.planner_of", lambda script, *_: (script.name, []))
    for name, content in {"train.py": text, "inner.py": MAIN, "outer.py": "import inner"}.items():
        lab.write(name, content)
    with contextlib.chdir(lab.path):
        assert planner_for("train.py") == "train.py"
