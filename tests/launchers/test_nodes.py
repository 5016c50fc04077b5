"""Launches on two nodes of a file system on which flock is local to a node."""

import fcntl
import time

import pytest

from constructed import HERE
from lab import wait_until
from replab.launchers.evidence import pulse
from replab.launchers.evidence.batch import Batch, pulse_of
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.verify import problems
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.model.attempt import Status
from replab.launchers.model.errors import EvidenceError
from replab.launchers.model.units import Cell, Unit

UNITS = [Unit(Cell({"method": "m"}, {}), seed) for seed in range(2)]
HOUR = 3600
ON_A_NODE = """
import fcntl, runpy, sys
from replab.launchers.evidence import pulse

node, pulse.SILENCE_SECONDS = sys.argv.pop(1), float(sys.argv.pop(1))
pulse.this_node = lambda: node
fcntl.flock = lambda *_: None
runpy.run_module("fault_study", run_name="__main__", alter_sys=True)
"""


class Clock:
    """This node's. Another node beats into `path` by its own clock, until `alive_for` seconds have passed."""

    def __init__(self):
        self.now = self.start = time.time()
        self.path, self.skew, self.alive_for, self.every = None, 0, 0, pulse.BEAT_SECONDS

    @property
    def waited(self):
        return round(self.now - self.start, 2)

    def time(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        if self.waited <= self.alive_for and self.waited % self.every == 0:
            self.beat()

    def beat(self):
        self.path.unlink(missing_ok=True)  # And so cut off a thread of this process.
        self.path.write_text(f"{self.now + self.skew} other")


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(pulse, "time", clock := Clock())
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    return clock


@pytest.fixture
def folder(tmp_path):
    return StudyFolder(tmp_path, "any")


@pytest.fixture
def theirs(folder, clock):
    """The writer on the other node. One of its units has succeeded, and one is running."""
    with BatchWriter.create(folder.raw, Plan("any", "", UNITS), HERE) as writer:
        writer.end(writer.start(UNITS[0]), Status.SUCCEEDED)
        writer.start(UNITS[1])
        clock.path = pulse_of(writer.batch.folder)
        yield writer


def test_a_pulse_keeps_changing_and_goes_with_its_holder(tmp_path, monkeypatch):
    monkeypatch.setattr(pulse, "BEAT_SECONDS", 0.01)
    with pulse.exclusive(tmp_path / "lock"):
        first = pulse.last_beat(tmp_path / "lock.pulse")
        wait_until(lambda: pulse.last_beat(tmp_path / "lock.pulse") != first)
    assert not first.is_foreign
    assert not (tmp_path / "lock.pulse").exists()


@pytest.mark.parametrize(("skew", "seen_every"), [(0, 5), (HOUR, 5), (-HOUR, 5), (-120, 60)])
def test_a_live_batch_is_left_alone_whatever_the_clocks_and_the_caches(theirs, clock, skew, seen_every):
    clock.skew, clock.every, clock.alive_for = skew, seen_every, HOUR
    clock.beat()
    assert BatchWriter.take_over(Batch(theirs.batch.folder)) is None


@pytest.mark.parametrize(("skew", "live", "waited"), [(0, True, 90), (HOUR, True, 90), (-HOUR, False, 15)])
def test_a_silent_batch_is_taken_over(folder, theirs, clock, skew, live, waited):
    clock.skew = skew
    clock.beat()
    assert bool(Evidence(folder).live) is live
    with BatchWriter.take_over(Batch(theirs.batch.folder)) as writer:
        writer.seal()
    assert clock.waited == waited
    assert Evidence(folder).to_run(UNITS, retry=False) == UNITS[1:]


def test_a_crash_on_this_node_costs_no_wait(folder, theirs, clock):
    assert not Evidence(folder).live
    with BatchWriter.take_over(Batch(theirs.batch.folder)):
        assert clock.waited == 0


def test_a_launch_that_wakes_after_it_was_taken_for_dead_damages_nothing(folder, theirs, clock):
    clock.beat()
    *_, running = theirs.batch.attempts.values()
    with BatchWriter.take_over(Batch(theirs.batch.folder)) as writer:
        theirs.end(running, Status.SUCCEEDED)
        writer.seal()
    with pytest.raises(EvidenceError, match="another one has closed its batch"):
        theirs.start(UNITS[1])
    with pytest.raises(EvidenceError, match="another one has closed its batch"):
        theirs.seal()
    assert problems(folder) == []
    assert [Evidence(folder).status(unit) for unit in UNITS] == [Status.SUCCEEDED, Status.INTERRUPTED]


def test_a_lock_waits_for_another_node_for_as_long_as_that_lives(tmp_path, clock):
    clock.path, clock.alive_for = tmp_path / "lock.pulse", 200
    clock.beat()
    with pulse.exclusive(tmp_path / "lock"):
        assert clock.waited == 200 + pulse.SILENCE_SECONDS


def test_a_holder_whose_lock_was_taken_over_leaves_the_new_one_alone(tmp_path, clock):
    clock.path = tmp_path / "lock.pulse"
    with pulse.exclusive(tmp_path / "lock"):
        clock.beat()
    assert pulse.last_beat(clock.path).node == "other"


def test_two_nodes_share_a_sweep_and_one_goes_on_after_a_third_has_crashed(lab):
    def launch(node, silence, seeds):
        return lab.start("on_a_node", node, str(silence), "-m", "mlflow=false", "workers=1", f"seed={seeds}")

    lab.write("on_a_node.py", ON_A_NODE)
    lab.arm("hang-1", "hang-3")
    first = launch("node1", 90, "0,1")
    lab.hanging(1)
    second = launch("node2", 90, "0,1,2")
    wait_until(lambda: (2, "succeeded") in lab.outcomes())
    assert (1, "running") in lab.outcomes()
    lab.disarm("hang-1")
    lab.finish(first)
    lab.finish(second)
    assert lab.outcomes() == [(seed, "succeeded") for seed in range(3)]

    third = launch("node3", 90, "3")
    lab.hanging(3)
    third.kill()
    lab.finish(third, code=-9)
    lab.disarm("hang-3")
    lab.finish(launch("node1", 0.5, "range(4)"))
    assert lab.outcomes()[3:] == [(3, "interrupted"), (3, "succeeded")]
    assert "not sealed" not in lab.run("replab", "verify")
