"""Results are tied to the data that their units read, and to nothing that merely looks like data."""

import hashlib
import os
import shutil
import subprocess

import pytest

from lab import Lab
from replab.launchers.model.source import UNSETTLED
from replab.launchers.provenance import hashes


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def last(lab):
    return lab.evidence("mine").attempts[-1]


def test_every_way_of_reading_is_seen_and_nothing_else_is(lab):
    names = ["opened", "in_child", "in_fork", "argument", "named", "declared", "asked", "folder/a", "listed/b"]
    for name in [*names, "notes.log", "unread", "mine.lock.json.txt"]:
        lab.write(name, name)
    lab.write("tool.py", "import part\nopen('in_child').read()")
    lab.write("part.py", "import idna")
    lab.write("tool.sh", "echo 1")
    lab.write("site/sitecustomize.py", "import os; os.environ['CUSTOMISED'] = str(os.getpid())")
    lab.env["PYTHONPATH"] += f"{os.pathsep}{lab.path / 'site'}"
    body = """
        import multiprocessing, sqlite3, tempfile, mimetypes
        for name in ("opened", "notes.log", "/etc/passwd", os.__file__, *pathlib.Path("listed").iterdir()):
            open(name).read()
        subprocess.run([sys.executable, "tool.py"], check=True)
        their_sitecustomize_ran = "import os; assert os.environ['CUSTOMISED'] == str(os.getpid())"
        subprocess.run([sys.executable, "-c", their_sitecustomize_ran], check=True)
        os.system("sh tool.sh; cat argument > copied")
        child = multiprocessing.get_context("fork").Process(target=lambda: open("in_fork").read())
        child.start(), child.join()
        run.input("asked")
        if not os.path.exists("cache"):
            pathlib.Path("cache").write_text("made by the first unit")
        print(open("cache").read(), open("copied").read(), file=open("shared.txt", "a"))
        with sqlite3.connect("log.db") as database:
            database.execute(f"create table t{run.seed} (x)")
        with tempfile.NamedTemporaryFile() as scratch:
            open(scratch.name).read()
        return 1
    """
    config = "file: str = 'named'\nfolder: str = 'folder'\nhere: str = '.'"
    sweep = lab.study(body, config, "seeds=range(2), inputs=['decl*'], not_inputs=['*.log']")
    sweep("seed=range", "workers=1")
    for attempt in lab.evidence("mine").attempts:
        files = {name: version for name, version in attempt.data.items() if not name.startswith("names in ")}
        assert files == {name: sha256(name) for name in names}
        assert attempt.data.keys() - files.keys() == {"names in ./decl*", "names in folder/", "names in listed/*"}
        assert attempt.code.keys() - {"site/sitecustomize.py", "sitecustomize.py"} == {
            "mine.py",
            "part.py",
            "tool.py",
            "tool.sh",
        }
        assert list(attempt.libraries) == ["idna"]

    for name in ("notes.log", "unread", "cache", "shared.txt", "listed/.DS_Store", "listed/new.log"):
        lab.write(name, "other")
    lab.write("opened", "opened")
    assert "changed" not in sweep("seed=range")
    for name in ("in_child", "listed/new", "declared_too"):
        lab.write(name, "other")
    refusal = sweep("seed=range", code=2)
    assert all(text in refusal for text in ("other data", "in_child", "listed/new", "declared_too", "code=rerun"))


def test_other_data_stops_a_launch_until_it_is_kept_or_run_again(lab):
    for seed in range(3):
        lab.write(f"part{seed}.txt", "1")
    sweep = lab.study("return {'score': int(open(f'part{run.seed}.txt').read())}")
    sweep("seed=0,1")
    before = (lab.path / "part1.txt").stat()
    lab.write("part1.txt", "2")
    os.utime(lab.path / "part1.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "part1.txt changed" in sweep("seed=2", code=2)
    dry = sweep("seed=0,1", "dry_run=true")
    assert "part1.txt" in dry and "Running 1 stored unit again would take about" in dry
    assert "keeping 1 results" in sweep("seed=0,1", "code=keep")
    assert "kept without a check, although part1.txt changed" in sweep("seed=0,1")
    assert "1 to run" in sweep("seed=0,1", "code=rerun")
    first, *_, again = (attempt for attempt in lab.evidence("mine").attempts if attempt.unit.seed == 1)
    assert [a.metrics["score"] for found in lab.evidence("mine").results.values() for a in found] == [1, 2]
    assert f"part1.txt  {sha256('1')} → {sha256('2')}" in lab.run("replab", "diff", first.id, again.id)


def test_data_may_move_with_its_project_under_an_ignored_key_or_with_the_code_that_reads_it(lab, tmp_path):
    for name in ("here/a.txt", "beside.txt"):
        lab.write(name, name)
    body = "return len(open(config.folder + '/a.txt').read() + open('beside.txt').read())"
    lab.study(body, "folder: str = 'here'", "ignore=['folder']")("seed=0")
    assert last(lab).data["${folder}/a.txt"] == sha256("here/a.txt")
    moved = Lab(lab.path.rename(tmp_path / "moved"))
    (moved.path / "here").rename(tmp_path / "elsewhere")
    command = ("mine.py", "-m", "mlflow=false", "seed=0", f"folder={tmp_path / 'elsewhere'}")
    assert "changed" not in moved.run(*command)
    (moved.path / "beside.txt").rename(moved.path / "renamed.txt")
    moved.edit("mine.py", "beside.txt", "renamed.txt")
    assert "metrics are equal" in moved.run(*command)

    moved.write("similar.txt", "BESIDE.TXT")
    moved.edit("mine.py", "renamed.txt", "similar.txt")
    assert "read other data in place of beside.txt" in moved.run(*command, code=2)
    moved.edit("mine.py", "similar.txt", "renamed.txt")
    (tmp_path / "elsewhere/a.txt").write_text("other")
    assert "elsewhere/a.txt (${folder}/a.txt) changed" in moved.run(*command, code=2)


def test_a_file_that_would_be_no_data_counts_once_it_is_named(lab):
    lab.write("logs/version_0/events", "")
    lab.env["HF_HOME"] = str(lab.path.parent / "hub")
    lab.write("../hub/model/weights", "1")
    body = "run.input('../hub/model')\nos.makedirs(f'logs/version_{len(os.listdir(\"logs\"))}')\nreturn 1"
    sweep = lab.study(body)
    sweep("seed=0")
    lab.write("logs/version_9/events", "")
    assert "changed" not in sweep("seed=0")
    lab.write("../hub/model/weights", "2")
    assert "hub/model/weights changed" in sweep("seed=0", code=2)


def test_a_large_folder_has_one_hash_which_any_of_its_files_changes(lab):
    for index in range(600):
        lab.write(f"images/{index % 20}/{index}.png", str(index))
    lab.write("labels.csv", "1")
    sweep = lab.study(
        "return sum(len(p.read_text()) for p in [*pathlib.Path('images').glob('*/*'), pathlib.Path('labels.csv')])"
    )
    sweep("seed=0")
    assert list(last(lab).data) == ["files in images/", "labels.csv"]
    assert "changed" not in sweep("seed=0")
    lab.write("images/7/7.png", "8")
    assert "the files in images/ (newer: images/7/7.png) changed" in sweep("seed=0", code=2)


def test_a_file_that_changes_under_a_running_unit_is_never_taken_for_the_one_that_it_read(lab):
    lab.write("data.txt", "1")
    body = """
        value = int(open("data.txt").read())
        run.save_checkpoint(b"")
        pathlib.Path("hanging-0").write_text(str(os.getpid()))
        while open("data.txt").read() != "2":
            time.sleep(0.02)
        return value
    """
    sweep = lab.study(body)
    launch = lab.start("mine.py", "-m", "mlflow=false", "seed=0")
    lab.hanging(0)
    lab.write("data.txt", "2")
    lab.finish(launch)
    assert last(lab).data == {"data.txt": UNSETTLED}
    assert "data.txt changed" in sweep("seed=0", code=2)


def test_a_checkpoint_from_other_data_is_not_resumed(lab):
    lab.write("data.txt", "1")
    sweep = lab.study("run.checkpoint or (open('data.txt').read(), run.save_checkpoint(b'1'), 1 / 0)\nreturn 1")
    sweep("seed=0", code=1)
    lab.write("data.txt", "2")
    assert "data.txt changed since" in sweep("seed=0", "retry=true", code=1)
    sweep("seed=0", "retry=true")
    assert last(lab).resumed_from and last(lab).data == {"data.txt": sha256("2")}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_show_has_the_inputs_and_the_commit_and_rerun_finds_the_data_beside_the_stored_code(lab):
    lab.write("data.txt", "1")
    lab.write("site-packages/h5py.py", "")
    lab.env["PYTHONPATH"] += f"{os.pathsep}{lab.path / 'site-packages'}"
    sweep = lab.study("import h5py\nreturn int(pathlib.Path(__file__).with_name('data.txt').read_text())")
    git = ["git", "-C", lab.path, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "mine.py"], ["commit", "-qm", "start"]):
        subprocess.run([*git, *command], check=True)
    assert sweep("seed=0,1").count("inputs=[") == 1
    shown = lab.run("replab", "show", last(lab).id)
    assert subprocess.check_output([*git, "rev-parse", "HEAD"], text=True) in shown
    assert f"data.txt  {sha256('1')}" in shown and "h5py and named no input" in shown
    (lab.path / "mine.py").unlink()
    assert "metrics are equal" in lab.run("replab", "rerun", last(lab).id)


def test_a_file_is_read_again_only_when_it_may_have_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(hashes, "SETTLED_NS", -(10**9))
    read = []
    monkeypatch.setattr(hashes, "sha256_of", lambda path: read.append(path) or sha256(path.read_text()))
    path = tmp_path / "large"
    path.write_text("a" * 10**5)
    assert hashes.hash_files([str(path)]) == hashes.hash_files([str(path), str(tmp_path / "absent")]) and len(read) == 1
    before, other = path.stat(), tmp_path / "other"
    other.write_text("b" * 10**5)
    os.utime(other, ns=(before.st_atime_ns, before.st_mtime_ns))
    other.replace(path)
    assert hashes.hash_files([str(path)])[str(path)].sha256 == sha256("b" * 10**5)
