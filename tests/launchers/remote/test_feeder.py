import random
from dataclasses import asdict

import pytest
from hydra_plugins.hydra_submitit_launcher.config import SlurmQueueConf

from constructed import HERE
from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.remote.backend import NoRoomError
from replab.launchers.execution.remote.feeder import Feeder, split
from replab.launchers.execution.remote.slurm import Slurm
from replab.launchers.model.attempt import Status
from replab.launchers.model.units import Cell, Unit


class Cluster:
    def __init__(self, most_submitted=1000, largest_array=1000):
        self.most_submitted, self.largest_array = most_submitted, largest_array
        self.queue, self.arrays, self.refusals, self.most_seen = [], [], 0, 0

    def submit(self, jobs):
        if len(jobs) > self.largest_array or len(self.queue) + len(jobs) > self.most_submitted:
            self.refusals += 1
            raise NoRoomError
        self.queue += jobs
        self.arrays.append(jobs)
        self.most_seen = max(self.most_seen, len(self.queue))


def feeder_for(cluster, units, seconds=600, **options):
    cell = Cell({"method": "m"}, {}, seconds=seconds)
    jobs = split(Plan("any", "", [Unit(cell, seed) for seed in range(units)]))
    return Feeder(Slurm(asdict(SlurmQueueConf()) | options), jobs, cluster.submit)


@pytest.mark.parametrize(
    ("limits", "options", "at_once"),
    [
        ({}, {}, 300),
        ({}, {"max_jobs": 7}, 7),
        ({"most_submitted": 1}, {}, 1),
        ({"most_submitted": 100}, {}, 100),
        ({"most_submitted": 100, "largest_array": 10}, {"max_jobs": 200}, 100),
        ({"largest_array": 10}, {"array_parallelism": 25}, 25),
    ],
)
def test_every_job_is_submitted_once_and_the_queue_is_kept_full(limits, options, at_once):
    cluster, chance = Cluster(**limits), random.Random(0)
    feeder = feeder_for(cluster, 300, **options)
    rounds = 0
    while feeder.waiting:
        feeder.feed(len(cluster.queue))
        assert len(cluster.queue) == at_once or not feeder.waiting
        del cluster.queue[: chance.randrange(3)]
        rounds += 1
    assert [unit.seed for array in cluster.arrays for job in array for unit in job.units] == list(range(300))
    assert cluster.most_seen == at_once
    assert cluster.refusals <= (10 + 2 * rounds if limits else 0)


def test_a_cluster_that_takes_no_job_at_all_is_an_error():
    with pytest.raises(NoRoomError):
        feeder_for(Cluster(most_submitted=0), 5).feed(0)


@pytest.mark.parametrize("allowed", [0, 1, 3])
def test_a_job_is_submitted_again_as_often_as_was_allowed(allowed):
    cluster = Cluster()
    feeder = feeder_for(cluster, 2, max_num_timeout=allowed)
    while feeder.waiting:
        feeder.feed(0)
        for job_id in list(feeder.sent):
            feeder.take_back(job_id, None)
    assert len({job.batch_id for job in cluster.queue}) == len(cluster.queue) == 2 * (1 + allowed)


def test_what_was_interrupted_goes_on_from_its_latest_checkpoint_and_a_failure_stays(tmp_path):
    folder, feeder = StudyFolder(tmp_path, "any"), feeder_for(Cluster(), 4, seconds=1, max_num_timeout=9)

    def run(statuses, saves):
        feeder.feed(0)
        [job] = feeder.sent.values()
        with BatchWriter.create(folder.raw, job, HERE) as writer:
            for unit, status in zip(job.units, statuses, strict=False):
                attempt = writer.start(unit)
                if saves:
                    checkpoints.save(attempt.folder, b"state", checkpoints.Header())
                writer.end(attempt, status)
            writer.seal()
        feeder.take_back(job.batch_id, writer.batch)
        [again] = feeder.waiting
        assert [unit.seed for unit in again.units] == [2, 3]
        return attempt.folder, folder.raw / again.checkpoints[again.units[0].id]

    first, resumed_from = run([Status.SUCCEEDED, Status.FAILED, Status.INTERRUPTED], saves=True)
    assert resumed_from == first
    _, resumed_from = run([Status.INTERRUPTED], saves=False)
    assert resumed_from == first
    third, resumed_from = run([Status.INTERRUPTED], saves=True)
    assert resumed_from == third
