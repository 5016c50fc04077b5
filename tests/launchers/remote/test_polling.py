import itertools

import pytest

from replab.launchers.execution.remote import polling
from replab.launchers.model.errors import ReplabError


class Cluster:
    """Gives its answers in turn, on a clock of its own."""

    poll_seconds = 2.0

    def __init__(self, answers):
        self.answers, self.now, self.asked_at = iter(answers), 0.0, []

    def monotonic(self):
        return self.now

    def active(self, _):
        self.asked_at.append(self.now)
        if (answer := next(self.answers)) == "down":
            raise ReplabError("down")
        return answer


@pytest.fixture
def wait(monkeypatch):
    def wait(*answers, patience=3):
        cluster = Cluster(answers)
        monkeypatch.setattr(polling, "time", cluster)
        poller = polling.Poller(cluster, "sweep", patience)
        while poller.count_jobs() != 0:
            cluster.now += cluster.poll_seconds
        return cluster.asked_at

    return wait


def test_the_scheduler_is_asked_ever_more_seldom(wait):
    asked_at = wait(*[1] * 40, 0)
    pauses = [later - earlier for earlier, later in itertools.pairwise(asked_at)]
    assert pauses == sorted(pauses) and (pauses[0], pauses[-1]) == (2, 180)
    assert sum(moment < 3600 for moment in asked_at) < 35


def test_an_empty_or_failed_answer_does_not_end_the_wait(wait):
    assert len(wait(*[None] * 4, "down", "down", 1, *[None] * 4, "down", 0)) == 13
    assert len(wait(*[None] * 5)) == 5
    with pytest.raises(ReplabError, match="may still run"):
        wait(*["down"] * 3)
