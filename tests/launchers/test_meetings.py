"""Units that run side by side must not meet, and a unit that was told to stop has not finished."""

import os
import signal
from types import SimpleNamespace

import pytest

from replab.launchers.execution.logs.files import is_log
from replab.launchers.provenance import meetings
from replab.launchers.provenance.events import Event, Use

KINDS = meetings.FileKinds(lambda path: not path.startswith("/cache/"), is_log)
USES = {"w": Use.REPLACED, "a": Use.APPENDED, "u": Use.UPDATED, "r": Use.READ, "x": Use.REMOVED}
USES |= {"m": Use.MAPPED, "?": Use.LOOKED}


def attempt(name, story, path):
    """In a story, `w10` is a write at the time 10, and `r20:/part` reads a file below the path. It ends with a time."""
    *steps, ended = story.split()
    events = []
    for step in steps:
        time, _, below = step[1:].partition(":")
        events.append(Event(USES[step[0]], path + below, float(time)))
    return SimpleNamespace(id=name, shared_files=meetings.shared_files(events, float(ended), KINDS))


@pytest.mark.parametrize(
    ("path", "one", "other", "met"),
    [
        ("/best.pkl", "w10 r30 40", "w20 50", "one"),
        ("/best.pkl", "w10 r30 40", "w20 r35 50", "one other"),
        ("/best.pkl", "w10 r30 40", "w41 r45 50", ""),
        ("/best.pkl", "w10 r11 90", "w20 r21 90", ""),
        ("/best.pkl", "w10 w60 r70 80", "w20 r30 40", "other"),
        ("/best.pkl", "w10 r11 90", "w11.5 90", "one"),
        ("/best.pkl", "w10 r11 11.1", "w11.5 r12 13", ""),
        ("/best.pkl", "w10 r30 40", "x20 50", "one"),
        ("/best.pkl", "r5 w10 40", "r6 w20 50", ""),
        ("/best", "w10 r30:/model.bin 40", "w20 50", "one"),
        ("/best.pkl", "w10 ?30 40", "x20 50", "one"),
        ("/best.pkl", "?5 w10 x11 ?30 40", "w20 x21 50", ""),
        ("/buffer", "w10 m10.1 40", "w20 m20.1 50", "one other"),
        ("/buffer", "w10 m10.1 40", "w41 m42 50", ""),
        ("/train.log", "a10 a30 40", "a20 a35 50", ""),
        ("/scores.txt", "a10 r30 40", "a20 50", "one"),
        ("/trials.db", "u10 r15 u30 40", "u12 u20 50", ""),
        ("/trials.db-journal", "w10 r30 40", "w20 50", ""),
        ("/cache/kernel", "w10 r30 40", "w20 r35 50", ""),
        ("/metrics.csv", "a10 40", "a39 50", "one other"),
        ("/metrics.csv", "w10 40", "w41 50", ""),
    ],
)
def test_who_has_met(path, one, other, met):
    found = meetings.meetings([attempt("one", one, path), attempt("other", other, path)])
    assert found == dict.fromkeys(met.split(), path)


def save(path, time):
    return Event(Use.REPLACED, path, time)


def read(path, time, saved=0):
    return Event(Use.READ, path, time, f"1 1 {saved * 10**9} file")


def move(old, new, time):
    return [Event(Use.REMOVED, old, time), Event(Use.REPLACED, new, time + 0.001, detail=old)]


LISTING = Event(Use.LISTED, "/saved", 25)


@pytest.mark.parametrize(
    ("events", "has_met"),
    [
        ([save("/saved/1.pt", 10), LISTING, read("/saved/2.pt", 30, saved=20)], True),
        ([save("/saved/v1/last.pt", 10), LISTING, read("/saved/2.pt", 30, saved=20)], True),
        # It gathers everyone's files, or asks for the other's by its name, or reads another type of file.
        ([save("/saved/1.pt", 10), LISTING, read("/saved/1.pt", 29), read("/saved/2.pt", 30, saved=20)], False),
        ([save("/saved/1.pt", 10), read("/saved/2.pt", 30, saved=20)], False),
        ([save("/saved/1.png", 10), LISTING, read("/saved/2.pt", 30, saved=20)], False),
        ([save("/saved/2.pt", 10), *move("/saved/2.pt", "/mine.pt", 30), read("/mine.pt", 35)], True),
        ([save("/saved/2.pt", 10), *move("/saved/2.pt", "/mine.pt", 30)], False),
        ([save("/saved/2.pt", 10), *move("/saved/2.pt", "/mine.pt", 11), read("/mine.pt", 35)], False),
        ([save("/saved/2.pt", 10), Event(Use.MAPPED, "/saved/2.pt", 11)], True),
        ([save("/draft", 9), *move("/draft", "/saved/2.pt", 10), Event(Use.MAPPED, "/saved/2.pt", 11)], False),
        ([save("/link/2.pt", 10), read("/saved/2.pt", 30)], True),
    ],
)
def test_a_unit_may_get_anothers_file_by_another_name(events, has_met):
    kinds = KINDS._replace(resolved=lambda path: path.replace("/link/", "/saved/"))
    own, other = (meetings.shared_files(story, 40, kinds) for story in (events, [save("/saved/2.pt", 20)]))
    assert meetings.met_in(own, [other]) == "/saved/2.pt" * has_met


def test_units_that_keep_meeting_go_on_one_at_a_time(lab):
    sweep = lab.study(
        """
        def started():
            return len(list(run.folder.parent.iterdir()))

        number = started()
        pathlib.Path("best.txt").write_text(str(run.seed))
        (run.folder / "saved").touch()
        # The first two attempts wait for each other, and so do the next two.
        while number <= 4 and len(list(run.folder.parent.glob("*/saved"))) < number + number % 2:
            time.sleep(0.02)
        return int(pathlib.Path("best.txt").read_text())
        """
    )
    output = sweep("seed=0,1,2", "workers=2")
    attempts = lab.evidence("mine").attempts
    assert sorted((a.unit.seed, a.metrics["value"]) for a in attempts if a.status == "succeeded") == [
        (seed, seed) for seed in range(3)
    ]
    assert "each other's best.txt, so the sweep goes on one unit at a time" in output


@pytest.mark.parametrize("watch", ["auto", "python"])
def test_a_clean_exit_after_sigterm_is_an_interruption_and_keeps_its_checkpoint(lab, watch):
    lab.study(
        """
        if run.checkpoint:
            return 2
        run.save_checkpoint(b"half")
        stopped = []
        signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
        pathlib.Path("hanging-0").write_text(str(os.getpid()))
        while not stopped:
            time.sleep(0.02)
        return 1
        """
    )
    command = ("mine.py", "seed=0", "mlflow=false", f"watch={watch}")
    process = lab.start(*command)
    os.kill(lab.hanging(0), signal.SIGTERM)
    assert "SIGTERM" in lab.finish(process, code=1)
    lab.run(*command)
    found = [(attempt.status, attempt.metrics) for attempt in lab.evidence("mine").attempts]
    assert found == [("interrupted", {}), ("succeeded", {"value": 2})]
