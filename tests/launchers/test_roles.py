"""The pure functions that give each path its role, and that compare a stored version with today's."""

import os

import pytest

from replab.launchers.model.source import ABSENT, code_versions, conflicts
from replab.launchers.provenance.comparing import EMPTY, Found, version_to_compare
from replab.launchers.provenance.data import A_FOLDER, FILES_IN, MADE, NAMES_IN, PRESENCE, PRESENT
from replab.launchers.provenance.events import Event, Use
from replab.launchers.provenance.folding import MOST_NAMED, folded
from replab.launchers.provenance.places import Place, Places
from replab.launchers.provenance.roles import Role, role_of, usages_in
from replab.launchers.provenance.tree import Tree, digests
from replab.launchers.provenance.variables import UNSET, version_of_variable, why_left_out
from replab.launchers.provenance.written import IN_PLACE, Written

PLACES = Places(
    {"HOME": "/home/u", "HF_HOME": "/scratch/hf", "TRITON_CACHE_DIR": "/scratch/triton"},
    project=["/home/u/p"],
    runs="/home/u/p/outputs/s/runs",
    outputs=["/home/u/p/multirun"],
    named=["/mnt/corpus", "/usr/share/dict/words", "/home/u", "/tmp"],
    prefixes=["/home/u/p/.venv"],
    packages=["/env/lib/python3.11/site-packages/mine"],
)
FILE, FOLDER = "1 10 5 file", "2 0 5 folder"
TOKEN = "hf_" + "aB3x" * 9


@pytest.mark.parametrize(
    ("path", "place"),
    [
        ("/home/u/p/data/a.csv", Place.PROJECT),
        ("/home/u/p2/a.csv", Place.ELSEWHERE),
        ("/librispeech/a.flac", Place.ELSEWHERE),
        ("/lib64/ld.so", Place.SYSTEM),
        ("/dev/shm/train.npy", Place.ELSEWHERE),
        ("/usr/share/dict/words", Place.NAMED),
        ("/usr/share/dict/other", Place.SYSTEM),
        ("/mnt/corpus/a/b", Place.NAMED),
        ("/tmp/a", Place.ELSEWHERE),
        ("/home/u/.cache/huggingface/hub/m/refs/main", Place.CACHE),
        ("/scratch/hf/hub/m/refs/main", Place.CACHE),
        ("/home/u/.cache/matplotlib/fontlist.json", Place.COMPILED),
        ("/scratch/triton/kernel.cubin", Place.COMPILED),
        ("/tmp/torchinductor_u/a.py", Place.COMPILED),
        ("/home/u/p/__pycache__", Place.COMPILED),
        ("/home/u/p/.git", Place.TOOL),
        ("/home/u/p/data/.DS_Store", Place.TOOL),
        ("/home/u/p/.venv/bin/torchrun", Place.LIBRARY),
        ("/other/lib/python3.12/site-packages/numpy/a.py", Place.LIBRARY),
        ("/env/lib/python3.11/site-packages/mine/table.csv", Place.PROJECT),
        ("/home/u/p/multirun/0/model.pt", Place.OUTPUTS),
        ("/home/u/p/outputs/s/runs/raw/b/attempts/a/x", Place.EVIDENCE),
    ],
)
def test_places(path, place):
    assert PLACES.of(path) is place


def did(*uses, stamp=FILE, program=""):
    return [(use, stamp, program) for use in uses]


MISSED = did(Use.LOOKED, stamp="")


@pytest.mark.parametrize(
    ("path", "events", "role"),
    [
        ("a.csv", did(Use.READ), Role.DATA),
        ("labels.yaml", did(Use.READ), Role.DATA),
        ("multirun/0/model.pt", did(Use.READ), Role.DATA),
        ("../.cache/hub/weights", did(Use.READ), Role.DATA),
        ("../sim/libsim.so", did(Use.READ), Role.DATA),
        ("/apps/gcc/lib64/libstdc++.so.6", did(Use.READ), Role.NONE),
        ("s.protocol.yaml", did(Use.READ), Role.NONE),
        ("simulate.sh", did(Use.READ, program="sh"), Role.CODE),
        ("../helpers/tools.py", did(Use.IMPORTED, program="python"), Role.CODE),
        ("/mnt/corpus/solution.py", did(Use.READ), Role.DATA),
        (".venv/lib/python3.11/site-packages/idna/core.py", did(Use.IMPORTED, program="python"), Role.LIBRARY),
        (".venv/lib/python3.11/site-packages/idna-3.dist-info/METADATA", did(Use.READ, program="python"), Role.NONE),
        ("pretrained.pt", MISSED, Role.ABSENCE),
        ("/mnt/corpus/extra", MISSED, Role.ABSENCE),
        ("/mnt/other/extra", MISSED, Role.NONE),
        ("data/__init__.abi3.so", MISSED, Role.NONE),
        ("src", MISSED, Role.NONE),
        ("download.zip", MISSED + did(Use.READ), Role.DATA),
        ("flag", did(Use.LOOKED), Role.PRESENCE),
        ("data", did(Use.LOOKED, stamp=FOLDER), Role.NONE),
        ("data", did(Use.LISTED, stamp=FOLDER), Role.LISTING),
        ("../.cache/datasets", did(Use.LISTED, stamp=FOLDER), Role.NONE),
        ("only-read.db", did(Use.UPDATED), Role.DATA),
        ("best.pkl", did(Use.REPLACED, stamp="") + did(Use.READ), Role.NONE),
        ("split.txt", MISSED + did(Use.REPLACED, stamp=""), Role.MADE),
        ("all.log", MISSED + did(Use.APPENDED, stamp=""), Role.NONE),
        ("../.cache/hub/refs/main", MISSED + did(Use.REPLACED, stamp="") + did(Use.READ), Role.MADE),
        ("paper.tex", did(Use.READ, program="git") + did(Use.LOOKED), Role.PRESENCE),
    ],
)
def test_roles(path, events, role):
    path = os.path.normpath(os.path.join("/home/u/p", path))  # noqa: PTH118
    usage = usages_in(Event(use, path, 0, stamp, program) for use, stamp, program in events)[path]
    usage.changed = bool(usage.writes - {Use.UPDATED})
    found, reason = role_of(path, usage, PLACES)
    assert found is role
    assert bool(reason) == (role is Role.NONE)


@pytest.mark.parametrize(
    ("kind", "stored", "found", "compared"),
    [
        ("", "old", Found("new"), "new"),
        ("", "old", Found("new", is_written=True, is_as_left=True), "new"),
        ("", "old", Found(None), None),
        ("", "old", Found(None, is_cached=True), "old"),
        ("", "old", Found(None, is_written=True), "old"),
        ("", ABSENT, Found(None), ABSENT),
        ("", ABSENT, Found("new"), "new"),
        ("", ABSENT, Found(EMPTY), EMPTY),
        ("", ABSENT, Found(EMPTY, is_env_file=True), ABSENT),
        ("", EMPTY, Found(None, is_env_file=True), EMPTY),
        (MADE, ABSENT, Found("left", is_written=True, is_as_left=True), ABSENT),
        (MADE, ABSENT, Found("corrected", is_written=True), "corrected"),
        (PRESENCE, PRESENT, Found(None), ABSENT),
        (NAMES_IN, "old", Found(None), None),
        (FILES_IN, "old", Found(None, is_written=True), "old"),
    ],
)
def test_comparisons(kind, stored, found, compared):
    assert version_to_compare(kind, stored, found) == compared


@pytest.mark.parametrize(
    ("name", "value", "counts"),
    [
        ("RATE", "1", True),
        ("RANK", "8", True),
        ("LABEL_KEY", "fine_label", True),
        ("HF_TOKEN", TOKEN, False),
        ("SLURM_PROCID", "3", False),
        ("PWD", "/a", False),
        ("TEMP", "/scratch/tmp", False),
        ("TEMP", "0.7", True),
        ("LANG", "en_US.UTF-8", False),
        ("LANG", "C.UTF-8", False),
        ("LANG", "de", True),
        ("LANGUAGE", "en_US:en", False),
        ("LANGUAGE", "zh_CN", True),
        ("WINDOW", "128", True),
        ("CUDA_VISIBLE_DEVICES", "1", False),
        ("VERBOSE", "1", False),
        ("LOG_LEVEL", "1", False),
    ],
)
def test_variables(name, value, counts):
    assert (not why_left_out(name, {name: value}, ["$VERBOSE", "$LOG_*", "RATE"])) == counts


def test_a_doubtful_value_is_hidden_and_still_counts():
    one, other = (version_of_variable("SECRET", {"SECRET": value}) for value in ("red", "blue"))
    assert "red" not in one
    assert len({one, other, UNSET}) == 3


def test_large_folders_stand_for_their_files_of_the_types_that_were_read():
    images = [f"/home/u/p/images/{index % 20}/{index}.png" for index in range(MOST_NAMED)]
    beside = [f"/home/u/p/{index}.npy" for index in range(101)]
    named, groups = folded([*images, *beside, "/home/u/p/meta/labels.csv"], PLACES.holds_project)
    assert named == ["/home/u/p/meta/labels.csv"]
    assert {group: sorted(paths) for group, paths in groups.items()} == {
        ("/home/u/p/images", "**/*.png"): sorted(images),
        ("/home/u/p", "*.npy"): sorted(beside),
    }
    assert folded(images, PLACES.holds_project) == (images, {})


def test_what_attempts_wrote():
    written = Written()
    for path, version in {"/logs/version_3": A_FOLDER, "/out/3.png": "left", "/all.log": IN_PLACE}.items():
        written.add(path, version)
    assert "/logs/version_12" in written
    assert "/logs/other_3" not in written
    assert "/out/4.png" not in written
    assert written.is_as_left("/out/3.png", "left")
    assert not written.is_as_left("/out/3.png", "edited")
    assert written.is_as_left("/all.log", "longer")


def test_docstrings_count_where_both_records_have_them():
    one, other, plain = ({"a.py": digests(text)} for text in (b"def f(): 'Why?'", b"def f(): 'How?'", b"def f(): pass"))
    older = {"a.py": {key: one["a.py"][key] for key in ("sha256", "fingerprint")}}
    assert conflicts(one, other) == conflicts(one, plain) == ["a.py"]
    assert conflicts(one, {"a.py": digests(b'def f():  # Asks.\n    """Why?"""')}) == []
    assert conflicts(older, other) == []
    assert code_versions(older).items() < code_versions(other).items()


def test_a_lock_has_no_file_that_a_disk_finds_only_by_ignoring_case(tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    for name, text in {"s.py": "from models import Model", "models/__init__.py": "", "models/model.py": ""}.items():
        (tmp_path / name).write_text(text)
    isfile = os.path.isfile
    monkeypatch.setattr(os.path, "isfile", lambda path: isfile(str(path).replace("Model.py", "model.py")))
    assert list(Tree([str(tmp_path)], []).reached_from(["s.py"])) == ["models/__init__.py", "s.py"]


def test_a_lock_names_a_file_as_attempts_do_whichever_way_it_is_imported(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/s.py").write_text("import src.model")
    (tmp_path / "src/model.py").write_text("")
    (tmp_path / "src/run.sh").write_text("echo (")
    tree = Tree([str(tmp_path / "src"), str(tmp_path)], [])
    assert list(tree.reached_from(["s.py", "run.sh"])) == ["model.py", "run.sh", "s.py"]
    assert tree.name_of(str(tmp_path / "src/model.py")) == "model.py"
    assert list(tree.renamed({"src/model.py": {}, "gone.py": {}})) == ["model.py", "gone.py"]
