import socket

from lab import wait_until


def test_a_deleted_database_is_rebuilt_without_duplicates(lab):
    lab.run("fault_study", "-m", "gain=2")
    mirrored = lab.mirrored()
    assert mirrored == sorted((attempt.id, "FINISHED") for attempt in lab.evidence().attempts)
    lab.run("replab", "sync")
    assert lab.mirrored() == mirrored
    (lab.outputs / "mlflow.db").unlink()
    lab.run("replab", "sync")
    assert lab.mirrored() == mirrored
    assert lab.mlflow("SELECT value FROM metrics WHERE key = 'score' ORDER BY value") == [(0,), (2,), (4,), (6,)]
    assert lab.mlflow("SELECT DISTINCT value FROM params WHERE key = 'gain'") == [("2.0",)]
    assert len(lab.mlflow("SELECT DISTINCT value FROM tags WHERE key = 'mlflow.parentRunId'")) == 1


def test_the_science_goes_on_while_the_tracker_is_unreachable(lab):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # Bound and not listening, so that it refuses and nobody else can take the port.
        lab.env["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{ours.getsockname()[1]}"
        assert "replab sync" in lab.run("fault_study", "-m")
        assert "MLFLOW_TRACKING_URI" in lab.run("replab", "sync", code=1)
    del lab.env["MLFLOW_TRACKING_URI"]
    lab.run("replab", "sync")
    assert len(lab.mirrored()) == 4


def test_a_curve_arrives_while_its_unit_is_running(lab):
    lab.arm("hang-0")
    process = lab.start("fault_study", "seed=0")
    wait_until(lambda: (lab.outputs / "mlflow.db").exists() and lab.mlflow("SELECT * FROM metrics"))
    assert [status for _, status in lab.mirrored()] == ["RUNNING"]
    lab.disarm("hang-0")
    lab.finish(process)
    assert lab.mlflow("SELECT step, value FROM metrics WHERE key = 'loss'") == [(1, 0.5)]


def test_the_ui_refuses_a_port_that_is_taken(lab):
    lab.sweep("seed=0")
    with socket.create_server(("127.0.0.1", 0)) as ours:
        assert "--port" in lab.run("replab", "ui", "--port", str(ours.getsockname()[1]), code=2)
