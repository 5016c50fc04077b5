"""One suite for both watchers: each tells what a unit's processes did with paths, and changes nothing that they do."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from replab.launchers.provenance import syscalls
from replab.launchers.provenance.events import Use, events_of, kept_bytes, writes_of
from replab.launchers.provenance.watcher import normalised

WATCHED = """
import ctypes, json, mmap, os, pathlib, pickle, shutil, signal, sqlite3, subprocess, sys, threading, time
from replab.launchers.provenance import watching
{before}
is_traced = watching.watch_unit(pathlib.Path({folder!r}), {watch!r})
{body}
"""
EVERY_USE = """
open("read").read()
os.path.exists("absent"), os.stat("seen"), os.listdir("folder"), os.readlink("link")
open("log", "a").write("more")
open("draft", "w").write("new")
os.rename("draft", "saved")
open("saved").read(), open("saved").read()
with open("buffer", "w+b") as file:
    file.truncate(1), mmap.mmap(file.fileno(), 1), mmap.mmap(-1, 1)
os.remove("buffer"), os.path.exists("buffer")
os.mkdir("made"), os.remove("removed")
os.symlink("behind", "own link"), open("own link").read()
sqlite3.connect("database").execute("select 1")
thread = threading.Thread(target=lambda: open("in thread").read())
thread.start(), thread.join()
if not os.fork():
    open("in fork").read()
    os._exit(0)
os.wait()
subprocess.run([sys.executable, "-c", "import os, module; open('in child').read(); os.getenv('OF_CHILD')"], check=True)
os.environ.get("ASKED"), "TESTED" in os.environ, dict(os.environ), os.environ.copy(), os.path.expanduser("~")
with watching.unwatched():
    open("unwatched").read()
watching.note_input("declared")
os.chdir("folder")
open("é \\n.txt").read(), open("../folder/./" + "long" * 60).read()
"""
FILES = ("read", "seen", "log", "removed", "behind", "in thread", "in fork", "in child", "unwatched", "module.py")


class Unit:
    def __init__(self, root, watch):
        self.project, self.watch = root.resolve() / "project", watch
        self.folder = root.resolve() / "runs/raw/batch/attempts/attempt"
        self.project.mkdir()

    def start(self, body, before=""):
        code = WATCHED.format(before=before, folder=str(self.folder), watch=self.watch, body=textwrap.dedent(body))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", code], cwd=self.project, **pipes)

    def run(self, body, before="", code=0):
        process = self.start(body, before)
        printed, _ = process.communicate(timeout=120)
        assert process.returncode == code
        return printed.strip()

    def paths(self, use):
        return [os.path.relpath(event.path, self.project) for event in events_of(self.folder).by_use[use]]


@pytest.fixture(scope="module")
def can_trace(tmp_path_factory):
    return Unit(tmp_path_factory.mktemp("trial"), "auto").run("print(is_traced)") == "True"


@pytest.fixture(scope="module", params=["auto", "python"])
def watch(request, can_trace):
    if request.param == "auto" and not can_trace:
        pytest.skip("this system does not allow tracing")
    return request.param


@pytest.fixture
def unit(tmp_path, watch):
    return Unit(tmp_path, watch)


@pytest.fixture
def traced(tmp_path, can_trace):
    if not can_trace:
        pytest.skip("this system does not allow tracing")
    return Unit(tmp_path, "auto")


@pytest.fixture(scope="module")
def used(tmp_path_factory, watch):
    unit = Unit(tmp_path_factory.mktemp("used"), watch)
    (unit.project / "folder").mkdir()
    for name in (*FILES, "folder/é \n.txt", "folder/" + "long" * 60):
        (unit.project / name).write_text("# 123")
    (unit.project / "link").symlink_to("read")
    unit.run(EVERY_USE)
    return unit


@pytest.mark.parametrize(
    ("use", "name"),
    [
        *((Use.READ, name) for name in ("read", "in thread", "in fork", "in child", "behind")),
        (Use.READ, "folder/é \n.txt"),
        pytest.param(Use.READ, "folder/" + "long" * 60, id="long"),
        (Use.LOOKED, "absent"),
        (Use.LOOKED, "seen"),
        (Use.LOOKED, "buffer"),
        (Use.MAPPED, "buffer"),
        (Use.LISTED, "folder"),
        (Use.FOLLOWED, "link"),
        (Use.IMPORTED, "module.py"),
        (Use.SEARCHED, "."),
        (Use.DECLARED, "declared"),
        (Use.APPENDED, "log"),
        (Use.REPLACED, "saved"),
        (Use.REMOVED, "draft"),
        (Use.REMOVED, "removed"),
        (Use.MADE, "made"),
        (Use.UPDATED, "database"),
    ],
)
def test_each_use_is_seen(used, use, name):
    assert name in used.paths(use)


def test_an_event_says_what_was_there_and_who_asked(used):
    events = events_of(used.folder)
    last = {(event.use, Path(event.path).name): event for event in events.all}
    assert events.watcher == ("kernel" if used.watch == "auto" else "python")
    assert last[Use.LOOKED, "absent"].stamp == ""
    assert set(last[Use.LISTED, "folder"].detail.split("/")) == {"é \n.txt", "long" * 60}
    assert last[Use.READ, "in fork"].program == ""
    assert last[Use.READ, "in child"].program.startswith("python")
    assert kept_bytes(events.writes[str(used.project / "log")]) == 5
    assert kept_bytes(events.writes[str(used.project / "saved")]) == 0
    assert writes_of(used.folder) == events.writes


def test_every_reading_of_an_own_file_is_seen_and_nothing_of_replabs_own_work(used):
    assert used.paths(Use.READ).count("saved") == 2
    assert "unwatched" not in used.paths(Use.READ)


def test_only_variables_that_the_users_code_asks_for_by_name_are_seen(used):
    asked = {event.path for event in events_of(used.folder).by_use[Use.VARIABLE] if event.detail == "<string>"}
    assert asked == {"ASKED", "TESTED", "OF_CHILD"}


def test_what_a_fork_server_read_counts_for_the_unit(unit):
    (unit.project / "style").write_text("")
    unit.run("", before="watching.watch_imports(); open('style').read()")
    assert "style" in unit.paths(Use.READ)


def test_processes_signals_and_os_behave_as_without_a_watcher(unit):
    body = """
        ticks = []
        signal.signal(signal.SIGALRM, lambda *_: ticks.append(1))
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        libc = ctypes.CDLL(None)
        while len(ticks) < 100:
            assert libc.access(b".", 0) == 0, "a call was interrupted"
        signal.setitimer(signal.ITIMER_REAL, 0)

        child = subprocess.Popen(["sleep", "60"])
        child.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
        child.send_signal(signal.SIGCONT), child.terminate()
        assert child.wait() == -signal.SIGTERM
        try:
            os.wait()
        except ChildProcessError:
            print("no other child")
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
        assert os.stat in os.supports_dir_fd and pickle.loads(pickle.dumps(os.stat)) is os.stat
        sys.exit(7)
    """
    assert unit.run(body, code=7) == "no other child"
    assert not events_of(unit.folder).by_use[Use.TERMINATED]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_unit_ends_by_its_signal_and_its_writes_are_known(unit, number):
    unit.run(f"open('out', 'w'); os.kill(os.getpid(), {int(number)})", code=-number)
    assert unit.paths(Use.REPLACED) == ["out"]


def test_a_sitecustomize_of_the_users_still_runs_in_a_child(unit):
    (unit.project / "sitecustomize.py").write_text("print('theirs')")
    before = "os.environ['PYTHONPATH'] = os.getcwd()"
    assert unit.run("subprocess.run([sys.executable, '-c', 'pass'])", before) == "theirs"


def test_the_kernel_sees_c_and_other_programs(traced):
    for name in ("by c", "by shell", "isolated"):
        (traced.project / name).write_text("")
    body = """
        ctypes.CDLL(None).fopen(b"by c", b"r")
        subprocess.run("cat 'by shell'; test -e wanted", shell=True)
        subprocess.run([sys.executable, "-I", "-c", "open('isolated')"], env={})
    """
    traced.run(body)
    assert {"by c", "by shell", "isolated"} <= set(traced.paths(Use.READ))
    assert "wanted" in traced.paths(Use.LOOKED)


def test_the_kernel_tells_of_a_sigterm_from_outside(traced):
    process = traced.start("signal.signal(15, lambda *_: sys.exit()); print(os.getpid(), flush=True); time.sleep(100)")
    os.kill(int(process.stdout.readline()), signal.SIGTERM)
    process.communicate(timeout=120)
    assert process.returncode == 0
    assert [event.path for event in events_of(traced.folder).by_use[Use.TERMINATED]] == ["main"]


def test_where_tracing_is_refused_python_watches(traced):
    """A process has one tracer at most, so a traced one cannot trace."""
    inner = traced.folder.with_name("inner")
    assert traced.run(f"print(watching.watch_unit(pathlib.Path({str(inner)!r}), 'auto'))") == "False"
    assert events_of(inner).watcher == "python"


def test_tracing_needs_no_privilege(traced):
    root = Path(tempfile.mkdtemp())  # Only its owner can enter pytest's folder.
    try:
        unit = Unit(root, "auto")
        (unit.project / "data").write_text("")
        root.chmod(0o777)
        # A process that has changed its user may be traced again once it says so.
        before = "os.getuid() or (os.setgid(65534), os.setuid(65534), ctypes.CDLL(None).prctl(4, 1, 0, 0, 0))"
        assert unit.run("os.system('cat data'); print(is_traced, os.getuid() != 0)", before) == "True True"
        assert "data" in unit.paths(Use.READ)
    finally:
        shutil.rmtree(root)


@pytest.mark.parametrize(
    ("command", "unseen"),
    [
        ("os.system('cat data')", ["cat"]),
        ("os.system('uname | sort')", ["sh"]),
        ("subprocess.run([sys.executable, '-I', '-c', ''])", [Path(sys.executable).name]),
        ("subprocess.run([sys.executable, '-c', '']), os.system('uname -a')", []),
    ],
)
def test_the_audit_hook_says_where_it_is_blind(tmp_path, command, unseen):
    unit = Unit(tmp_path, "python")
    unit.run(command)
    assert [event.path for event in events_of(unit.folder).by_use[Use.UNSEEN]] == unseen


def test_a_way_back_out_of_a_link_leads_where_the_kernel_goes(tmp_path):
    root = tmp_path.resolve()
    (root / "far/inside").mkdir(parents=True)
    (root / "link").symlink_to("far/inside")
    assert normalised(f"{root}/link/../a") == f"{root}/far/a"
    assert normalised(f"{root}/link/.//a") == f"{root}/link/a"


@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "/usr/include/x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "/usr/include/asm-generic/unistd.h")],
)
def test_the_numbers_of_the_calls_are_the_kernels(machine, header):
    if not Path(header).exists():
        pytest.skip("needs the kernel's headers")
    text = Path(header).read_text().replace("__NR3264_fstatat", "__NR_newfstatat").replace("__NR3264_", "__NR_")
    defined = (line.split() for line in text.splitlines() if line.startswith("#define __NR_"))
    numbers = {words[1].removeprefix("__NR_"): int(words[2]) for words in defined if words[2].isdigit()}
    assert {call.name: getattr(call, machine) for call in syscalls.CALLS} == {
        call.name: numbers.get(call.name) for call in syscalls.CALLS
    }
