"""Results are tied to the data that their units read, and to nothing that merely looks like data."""

import hashlib
import os
import shutil
import subprocess

import pytest

from lab import Lab
from replab.launchers.model.source import ABSENT, UNSETTLED
from replab.launchers.provenance import hashes

TOKEN = "hf_" + "aB3x" * 9


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def last(lab):
    return lab.evidence("mine").attempts[-1]


def changes(sweep, *overrides):
    """What a launch says, in one line. It runs nothing."""
    return " ".join(sweep(*overrides, "dry_run=true").split())


def install(site, value):
    """A library from git."""
    (site / "level-1.0.dist-info").mkdir(parents=True, exist_ok=True)
    (site / "level.py").write_text(f"VALUE = {value}")
    (site / "level-1.0.dist-info/METADATA").write_text("Name: level\nVersion: 1.0\n")
    (site / "level-1.0.dist-info/RECORD").write_text(f"level.py,sha256={value},9\n")
    (site / "level-1.0.dist-info/direct_url.json").write_text('{"vcs_info": {}}')


EVERY_KIND = """
    import sqlite3, tempfile, level
    for name in ("in/opened", "in/notes.log", ".env", "/etc/passwd", os.__file__, *pathlib.Path("listed").iterdir()):
        open(name).read()
    for name in ("~/.cache/hub/weights", "~/.cache/hub/deleted", "~/.netrc", os.environ["CORPUS"] + "/text"):
        open(os.path.expanduser(name)).read()
    subprocess.run([sys.executable, "tool.py"], check=True)
    run.input("in/asked")
    os.path.exists("pretrained"), os.path.exists("in/flag"), open(os.path.realpath("current")).read()
    os.environ.get("RATE"), os.environ.get("HF_TOKEN"), os.environ.get("VERBOSE"), os.environ.get("SLURM_PROCID")
    if not os.path.exists("split"):
        pathlib.Path("split").write_text("made by the first unit")
    print(run.seed, file=open("shared.txt", "a"))
    os.mkdir(f"logs/version_{len(os.listdir('logs'))}")
    with sqlite3.connect("log.db") as database:
        database.execute(f"create table t{run.seed} (x)")
    with tempfile.NamedTemporaryFile() as scratch:
        open(scratch.name).read()
    return 1
"""


@pytest.mark.parametrize("watch", ["auto", "python"])
def test_every_kind_of_input_is_recorded_and_nothing_else_disturbs_a_result(lab, watch):
    read = ["in/opened", "in/of_child", "in/declared", "in/asked", "in/v1", "listed/a"]
    for name in [*read, "in/flag", "in/notes.log", "in/v2", "named/unread", "logs/first", "../corpus/text"]:
        lab.write(name, name)
    for name in (".cache/hub/weights", ".cache/hub/deleted", ".netrc"):
        lab.write(f"../home/{name}", "1")
    lab.write(".env", f"DEPTH=1\nHF_TOKEN={TOKEN}")
    lab.write("tool.py", "import part\nopen('in/of_child').read()")
    lab.write("part.py", "'Why?'\nimport idna")
    (lab.path / "current").symlink_to("in/v1")
    outside = lab.path.parent
    install(outside / "site-packages", 1)
    lab.env["PYTHONPATH"] += f"{os.pathsep}{outside / 'site-packages'}"
    lab.env |= {"HOME": str(outside / "home"), "CORPUS": str(outside / "corpus"), "RATE": "1", "HF_TOKEN": TOKEN}
    options = "inputs=['in/decl*'], not_inputs=['*.log', '$VERBOSE']"
    sweep = lab.study(EVERY_KIND, "folder: str = 'named'", options)
    sweep("seed=0,1", "workers=1", f"watch={watch}")

    first, second = lab.evidence("mine").attempts
    files = {name: sha256(name) for name in read}
    files |= {"~/.cache/hub/weights": sha256("1"), "~/.cache/hub/deleted": sha256("1")}
    files |= {"${oc.env:CORPUS}/text": sha256("../corpus/text"), ".env": sha256("DEPTH='1'\n")}
    assert {name: version for name, version in first.data.items() if not name.startswith("names in ")} == files | {
        "pretrained": ABSENT,
        "made split": ABSENT,
        "presence of in/flag": "present",
        "link current": "in/v1",
        "variable RATE": "1",
        "variable CORPUS": "(a path)",
    }
    assert first.data["names in logs/*"] == second.data["names in logs/*"]
    assert list(first.code) == ["mine.py", "part.py", "tool.py"]
    assert list(first.libraries) == ["files of level", "idna", "level"]
    assert list(first.wrote) == ["log.db", "logs/version_1", "shared.txt", "split"]
    assert first.left_out["~/.netrc"] == first.left_out["$HF_TOKEN"] == "a credential"

    for name in ("in/notes.log", "named/unread", "shared.txt", "listed/.DS_Store", "listed/new.log", "plot.py"):
        lab.write(name, "other")
    lab.write("logs/version_9/events", "of a plain run")
    lab.write("in/opened", "in/opened")
    lab.write(".env", f"# Renewed.\nDEPTH=1\nHF_TOKEN={TOKEN}Z")
    (outside / "home/.cache/hub/deleted").unlink()
    (outside / "corpus").rename(outside / "moved")
    lab.env |= {"CORPUS": str(outside / "moved"), "HF_TOKEN": f"{TOKEN}Z", "VERBOSE": "1", "SLURM_PROCID": "3"}
    assert "0 to run" in changes(sweep, "seed=0,1")

    edited = ["in/of_child", "pretrained", "split", "../home/.cache/hub/weights", "../moved/text", ".env"]
    for name in [*edited, "listed/new", "in/declared_too"]:
        lab.write(name, "other")
    lab.edit("part.py", "Why?", "How?")
    (lab.path / "in/flag").unlink()
    (lab.path / "current").unlink()
    (lab.path / "current").symlink_to("in/v2")
    install(outside / "site-packages", 2)
    lab.env["RATE"] = "2"
    said = changes(sweep, "seed=0,1")
    expected = [
        *("in/of_child", "pretrained (new)", "split", "~/.cache/hub/weights", "../moved/text", ".env", "listed/new"),
        *("in/declared_too", "docstrings in part.py", "in/flag (gone)", "link current (in/v1, now in/v2)"),
        *("files of level", "variable RATE (1, now 2)"),
    ]
    assert [text for text in expected if text not in said] == []


ROUNDABOUT = """
    import importlib.util, level
    try:
        import local_settings
    except ImportError:
        pass
    importlib.util.find_spec("faster")
    if run.seed > 9:
        import never_reached
    os.environ.copy().get("DEPTH"), os.path.expandvars("$WIDTH")
    {name: value for name, value in os.environ.items() if name.startswith("MODEL_")}
    subprocess.run(["simulate"], check=True)
    subprocess.run([sys.executable, "tool.py"], check=True)
    [path.read_text() for path in pathlib.Path("tasks").iterdir()], open("earlier/.hydra/config.yaml").read()
    return len(open("shots.py").read())
"""


@pytest.mark.parametrize("watch", ["auto", "python"])
def test_inputs_that_a_unit_reaches_in_a_roundabout_way(lab, watch):
    site = lab.path.parent / "site-packages"
    install(site, "1\ntry: import extra\nexcept ImportError: pass")
    for program in ("../bin-1/simulate", "../bin-2/simulate"):
        lab.write(program, "#!/bin/sh\n")
        (lab.path / program).chmod(0o755)
    for name in ("shots.py", "tasks/first.py", "earlier/.hydra/config.yaml"):
        lab.write(name, "# Add the numbers.")
    lab.write("tool.py", "# It does nothing.")
    lab.env["PYTHONPATH"] += f"{os.pathsep}{site}"
    lab.env |= {"PATH": f"{lab.path.parent}/bin-1:{lab.env['PATH']}", "MODEL_SIZE": "1", "OTHER": "1"}
    sweep = lab.study(ROUNDABOUT)
    sweep("seed=0", f"watch={watch}")

    for name in ("never_reached", "extra"):
        (site / f"{name}.py").touch()
    lab.write("faster/README.md", "A folder of that name is no module.")
    lab.write("plot.py", "")
    lab.edit("tool.py", "nothing", "little")
    lab.env["OTHER"] = "2"
    assert "0 to run" in changes(sweep, "seed=0")

    (site / "faster.py").touch()
    for name in ("local_settings.py", "level.py", "tasks/second.py", "earlier/.hydra/config.yaml"):
        lab.write(name, "")
    lab.edit("shots.py", "Add", "Multiply")
    lab.env |= {"PATH": lab.env["PATH"].replace("bin-1", "bin-2"), "DEPTH": "2", "WIDTH": "2", "MODEL_SIZE": "2"}
    said = changes(sweep, "seed=0")
    expected = [
        *("import of faster (absent, now present)", "import of local_settings", "text of shots.py"),
        *("level (1.0, now a copy in the project)", "way to simulate (../bin-1/simulate, now ../bin-2/simulate)"),
        *("variable DEPTH", "variable WIDTH", "variable MODEL_SIZE (1, now 2)"),
        *("tasks/second.py", "earlier/.hydra/config.yaml"),
    ]
    assert [text for text in expected if text not in said] == []


def test_a_cache_that_comes_back_changed_renews_the_results_that_had_read_it(lab):
    lab.write("raw.txt", "1")
    body = """
        if not os.path.exists("prepared.txt"):
            pathlib.Path("prepared.txt").write_text(open("raw.txt").read())
        return int(open("prepared.txt").read())
    """
    sweep = lab.study(body)
    sweep("seed=0,1", "workers=1")
    (lab.path / "prepared.txt").unlink()
    assert "starts again" not in sweep("seed=0,1,2", "workers=1")
    (lab.path / "prepared.txt").unlink()
    lab.write("raw.txt", "2")
    sweep("seed=0,1,2", "workers=1")
    assert [attempt.metrics["value"] for attempt in lab.evidence("mine").all_results] == [2, 2, 2]


def test_where_the_audit_hook_is_blind_a_result_depends_on_every_file_that_could_be_data(lab):
    for name in ("parameters.txt", "unread.csv", "README.md", "plot.py", ".hidden", "../named/table"):
        lab.write(name, "1")
    lab.write("simulate.sh", "cat parameters.txt > out.txt")
    sweep = lab.study("os.system('sh simulate.sh')\nreturn int(open('out.txt').read())", "folder: str = '../named'")
    sweep("seed=0", "watch=python")
    assert last(lab).watcher == "python"
    assert list(last(lab).code) == ["mine.py", "simulate.sh"]
    assert list(last(lab).data) == ["../named/table", "made out.txt", "parameters.txt", "unread.csv"]


def test_a_source_that_was_only_looked_at_counts_where_the_unit_read_a_cache(lab):
    lab.write("data/train.csv", "1")
    body = """
        entry = pathlib.Path(f"cache-{os.path.getmtime('data/train.csv')}")
        if not entry.exists():
            entry.write_text(open("data/train.csv").read())
        return int(entry.read_text())
    """
    lab.study(body)("seed=0,1", "workers=1")
    assert last(lab).data["data/train.csv"] == sha256("1")


def test_data_may_move_with_its_project_or_under_an_ignored_key(lab, tmp_path):
    for name in ("here/a.txt", "beside.txt"):
        lab.write(name, name)
    body = "return len(open(config.folder + '/a.txt').read() + open('beside.txt').read())"
    lab.study(body, "folder: str = 'here'", "ignore=['folder']")("seed=0")
    assert last(lab).data["${folder}/a.txt"] == sha256("here/a.txt")
    moved = Lab(lab.path.rename(tmp_path / "moved"))
    (moved.path / "here").rename(tmp_path / "elsewhere")
    command = ("mine.py", "-m", "mlflow=false", "seed=0", f"folder={tmp_path / 'elsewhere'}")
    assert "0 to run" in moved.run(*command)
    (tmp_path / "elsewhere/a.txt").write_text("other")
    (moved.path / "beside.txt").unlink()
    refusal = " ".join(moved.run(*command, code=2).split())
    assert "elsewhere/a.txt (${folder}/a.txt)" in refusal
    assert "beside.txt (gone)" in refusal


def test_a_large_folder_has_one_hash_for_each_type_of_file_that_was_read(lab):
    for index in range(600):
        lab.write(f"images/{index % 20}/{index}.png", str(index))
    sweep = lab.study("return sum(len(open(f'images/{i % 20}/{i}.png').read()) for i in range(600))")
    sweep("seed=0")
    assert list(last(lab).data) == ["files in images/**/*.png"]
    lab.write("images/README.md", "")
    assert "0 to run" in changes(sweep, "seed=0")
    before = (lab.path / "images/7/7.png").stat()
    lab.write("images/7/7.png", "8")
    os.utime(lab.path / "images/7/7.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "(newer: images/7/7.png)" in changes(sweep, "seed=0")


def test_data_that_changes_under_a_running_unit_is_never_taken_for_the_version_that_it_had(lab):
    lab.write("in/data", "1")
    body = """
        value = int(open("in/data").read())
        pathlib.Path("hanging-0").write_text(str(os.getpid()))
        while open("in/data").read() != "22":
            time.sleep(0.02)
        return value
    """
    lab.study(body)
    launch = lab.start("mine.py", "-m", "mlflow=false", "seed=0")
    lab.hanging(0)
    lab.write("in/data", "22")
    lab.finish(launch)
    assert lab.evidence("mine").attempts[0].data == {"in/data": UNSETTLED}


@pytest.mark.parametrize(
    ("edited", "values", "statuses"),
    [
        ("GAIN = 1  # One.", [1, 1, 1], ["succeeded"] * 3),
        ("GAIN = 22", [22, 22, 22], ["succeeded", "interrupted", *["succeeded"] * 3]),
    ],
)
def test_a_unit_whose_child_loads_an_edited_module_does_not_count_and_runs_again(lab, edited, values, statuses):
    lab.write("helper.py", "GAIN = 1")
    body = """
        while run.seed == 1 and os.path.exists("hang-1"):
            pathlib.Path("hanging-1").write_text(str(os.getpid()))
            time.sleep(0.02)
        return int(subprocess.check_output([sys.executable, "-c", "import helper; print(helper.GAIN)"]))
    """
    lab.study(body, options="seeds=range(3), not_inputs=['hang-*']")
    lab.arm("hang-1")
    launch = lab.start("mine.py", "-m", "mlflow=false", "workers=1")
    lab.hanging(1)
    lab.write("helper.py", edited)
    lab.disarm("hang-1")
    lab.finish(launch)
    assert [attempt.status for attempt in lab.evidence("mine").attempts] == statuses
    assert [attempt.metrics["value"] for attempt in lab.evidence("mine").all_results] == values


def test_a_module_that_is_removed_under_a_sweep_does_not_stop_it(lab):
    lab.write("helper.py", "try:\n    import faster\nexcept ImportError:\n    pass")
    lab.study("import helper\nrun.seed and os.remove('helper.py')\nreturn 1")("workers=1")
    assert [attempt.status for attempt in lab.evidence("mine").attempts] == ["succeeded"] * 2


def test_a_checkpoint_from_other_data_is_not_resumed(lab):
    lab.write("in/data", "1")
    sweep = lab.study("run.checkpoint or (open('in/data').read(), run.save_checkpoint(b'1'), 1 / 0)\nreturn 1")
    sweep("seed=0", code=1)
    lab.write("in/data", "2")
    sweep("seed=0", code=1)
    assert not last(lab).resumed_from
    sweep("seed=0", "retry=true")
    assert last(lab).resumed_from
    assert last(lab).data == {"in/data": sha256("2")}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_show_and_diff_have_the_inputs_and_what_was_left_out(lab):
    lab.write("data.txt", "1")
    lab.write("paper.tex", "a draft")
    sweep = lab.study("""
        os.system("git diff HEAD")
        open("out.log", "w").close()
        return int(pathlib.Path(__file__).with_name("data.txt").read_text())
    """)
    git = ["git", "-C", lab.path, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "mine.py", "paper.tex"], ["commit", "-qm", "start"]):
        subprocess.run([*git, *command], check=True)
    lab.write("paper.tex", "another draft")
    sweep("seed=0")
    first = last(lab)
    assert "paper.tex" not in first.data
    shown = " ".join(lab.run("replab", "show", "--all", first.id).split())
    assert subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip() in shown
    assert f"data.txt {sha256('1')}" in shown
    assert "out.log written by the unit" in shown
    lab.write("data.txt", "2")
    sweep("seed=0")
    assert f"data.txt  {sha256('1')} → {sha256('2')}" in lab.run("replab", "diff", first.id, last(lab).id)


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
