"""A reviewer repeats units that read data, name absolute paths, or build on another study."""

import hashlib
import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from lab import Lab
from replab.analysis.bundle.check import check
from replab.analysis.bundle.choices import Choices
from replab.analysis.bundle.pack import pack
from replab.launchers.model.errors import InputError

READS = """
total = int(open("near.txt").read()) + int(open("{top}/beside/fixed.txt").read())
total += sum(int(path.read_text()) for path in pathlib.Path(config.folder).glob("*.txt"))
total += len(os.listdir("../unread"))
return {{"total": total + int(open(config.moving).read()) + run.seed}}
"""
CHAIN = """
import dataclasses, replab

@dataclasses.dataclass
class Config:
    gain: int = 2

@replab.study(Config, seeds=range(1))
def first(config, run):
    (run.folder / "weight.txt").write_text("21")
    return {"score": 1}

@replab.study(Config, seeds=range(1), needs=lambda config: {"base": first.unit()})
def second(config, run):
    return {"score": config.gain * int((run.upstream["base"].folder / "weight.txt").read_text())}

if __name__ == "__main__":
    second()
"""


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    top = tmp_path_factory.mktemp("author")
    lab = Lab(top / "project")
    files = {"near.txt": 1, "../beside/fixed.txt": 20, "../set/a.txt": 300, "../set/b.txt": 4000, "../moving": 50000}
    lab.path.mkdir()
    for name, number in files.items():
        lab.write(name, str(number))
    lab.write("../unread/diary.md", "nobody's business")
    config = f"folder: str = '{top}/set'\nmoving: str = '{top}/moving'"
    lab.study(READS.format(top=top), config, "seeds=range(1), ignore=['moving']")()
    pack(lab.outputs, None, top.parent / "listed.zip", Choices())
    pack(lab.outputs, None, top.parent / "packed.zip", Choices(with_data=True))
    return Lab(top.rename(top.with_name("elsewhere")) / "project")


def test_every_input_is_listed_and_found_again_in_the_bundle_or_under_data(author, capsys):
    listed, packed = (author.path.parents[1] / name for name in ("listed.zip", "packed.zip"))
    inputs = json.loads(zipfile.ZipFile(listed).read("BUNDLE.json"))["inputs"]
    hashes = {hashlib.sha256(b"%d" % number).hexdigest() for number in (1, 20, 300, 4000, 50000)}
    assert hashes <= {entry["sha256"] for entry in inputs} and not any(entry["packed"] for entry in inputs)
    assert str(author.path.parents[1]) not in json.dumps(inputs)
    assert zipfile.ZipFile(packed).read("data-files/_up/unread/diary.md") == b""
    with pytest.raises(InputError, match="--data DIR"):
        check(listed, 1)
    assert check(packed, 1) == check(listed, 1, author.path.parent) == 0
    assert capsys.readouterr().out.count(": equal") == 2


def test_data_that_has_changed_or_holds_a_secret_is_not_packed(lab):
    lab.write("login.yaml", "password: made-up-4711")
    lab.study("return {'length': len(open('login.yaml').read())}", options="seeds=range(1)")()
    with pytest.raises(InputError, match="yaml seems to hold a secret"):
        pack(lab.outputs, None, lab.path / "out.zip", Choices(with_data=True))
    lab.write("login.yaml", "other")
    with pytest.raises(InputError, match="not as the units read it"):
        pack(lab.outputs, None, lab.path / "out.zip", Choices(with_data=True))
    pack(lab.outputs, None, lab.path / "out.zip", Choices(with_data=True, leave_out=["login.*"]))
    assert not any("login" in name for name in zipfile.ZipFile(lab.path / "out.zip").namelist())


def test_a_path_that_is_needed_and_is_no_input_is_named_as_the_reason(lab):
    lab.study(f"open('{lab.path}/log.txt', 'a').write('ran')\nreturn {{'score': 1}}", options="seeds=range(1)")()
    pack(lab.outputs, None, lab.path / "out.zip", Choices())
    with pytest.raises(InputError, match=r"may need what the bundle hides: <path-\d+> in mine.py"):
        check(lab.path / "out.zip", 1)


def test_a_bundle_covers_the_study_that_its_own_builds_on(lab, capsys):
    lab.write("chain.py", CHAIN)
    lab.run("chain.py", "-m", "mlflow=false")
    pack(lab.outputs, "second", lab.path / "out.zip", Choices(with_files=["weight.txt"]))
    shutil.rmtree(lab.outputs)
    assert "first/runs/tables/training_runs.csv" in zipfile.ZipFile(lab.path / "out.zip").namelist()
    assert check(lab.path / "out.zip", 1) == 0 and "second seed=0: equal" in capsys.readouterr().out


def test_a_script_in_a_folder_of_its_project_is_repeated_from_the_projects_top(lab, capsys):
    lab.write("project/.project-root", ""), lab.write("project/data/x.txt", "20")
    lab.write("project/src/models/net.py", "GAIN = 2")
    lab.write(
        "project/src/train.py",
        """
        import dataclasses, pathlib, sys, replab
        sys.path.insert(0, next(str(up) for up in pathlib.Path(__file__).parents if (up / ".project-root").exists()))
        from src.models.net import GAIN

        @replab.study(dataclasses.make_dataclass("Config", []))
        def train(config, run):
            return GAIN * int(open("data/x.txt").read())

        train()
        """,
    )
    command = [sys.executable, "src/train.py", "seed=0", "mlflow=false"]
    subprocess.run(command, cwd=lab.path / "project", env=lab.env, check=True)
    pack(lab.path / "project/outputs", None, lab.path / "packed.zip", Choices(with_data=True))
    shutil.rmtree(lab.path / "project")
    assert check(lab.path / "packed.zip", 1) == 0 and ": equal" in capsys.readouterr().out


def test_a_project_that_has_moved_is_bundled_from_its_new_place(tmp_path, capsys):
    lab = Lab(tmp_path / "before/project")
    lab.write("near.txt", "1"), lab.write("../stays.txt", "20"), lab.write("set/a.txt", "300")
    lab.study("return sum(int(open(p).read()) for p in ['near.txt', '../stays.txt', *pathlib.Path('set').glob('*')])")()
    lab = Lab(lab.path.rename(tmp_path / "after"))
    pack(lab.outputs, None, tmp_path / "packed.zip", Choices(with_data=True))
    assert check(tmp_path / "packed.zip", 1) == 0 and ": equal" in capsys.readouterr().out


def test_a_package_that_only_a_finder_knows_is_repeated_as_it_was_stored(tmp_path, capsys):
    lab = Lab(tmp_path / "project")
    lab.write("../second/ours/__init__.py", "GAIN = 2")
    finder = f"""
        import sys, importlib.machinery as machinery

        class Editable:
            def find_spec(name, *_):
                return machinery.PathFinder.find_spec(name, [{str(tmp_path / "second")!r}])

        sys.meta_path.append(Editable)
        """
    lab.write("finder.py", finder)
    lab.study("import finder, ours\nreturn ours.GAIN")("seed=0")
    pack(lab.outputs, None, tmp_path / "packed.zip", Choices())
    lab.edit("../second/ours/__init__.py", "2", "30")
    assert "are equal" in lab.run("replab", "rerun", lab.evidence("mine").attempts[0].id)
    assert check(tmp_path / "packed.zip", 1) == 0 and ": equal" in capsys.readouterr().out
