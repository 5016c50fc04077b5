import signal

import pytest

from hub import TOKEN, Hub
from lab import wait_until
from replab.launchers import environment

ON_JOBS = ("chebyshev_exp", "-m", "hydra/launcher=hf_jobs")


@pytest.fixture
def hub(lab, tmp_path):
    hub = Hub(tmp_path / "hub")
    lab.env |= hub.client_environment()
    yield hub
    hub.close()


def test_a_dry_run_prints_the_request_and_sends_nothing(lab, hub):
    output = lab.run(*ON_JOBS, "dry_run=true")
    assert '"flavor": "t4-medium"' in output and '"attempts": 1' in output and TOKEN not in output
    assert not hub.requests
    assert "24 hours" in lab.run(*ON_JOBS, "hydra.launcher.timeout_hours=25", code=2)


@pytest.mark.parametrize(("gpu", "grade"), [("Tesla T4", "full"), ("", "local")])
def test_this_very_code_runs_and_the_grade_follows_what_the_job_detected(lab, hub, gpu, grade):
    hub.gpu = gpu
    output = lab.run(*ON_JOBS, "hardware=cpu", "algo=analytic")
    [request] = hub.requests
    assert (request["flavor"], request["timeoutSeconds"]) == ("t4-medium", 6 * 3600)
    assert (hub.folder / "job0/site/chebyshev_exp").is_dir()
    [attempt] = lab.evidence("chebyshev").attempts
    assert attempt.batch.environment["code_sha256"] == environment.detect()["code_sha256"]
    assert [row["grade"] for row in lab.table("summary", "chebyshev")] == [grade]
    assert lab.mirrored() == [(attempt.id, "FINISHED")]
    assert b"prints ***" in b"".join(lab.files("chebyshev/runs/raw/*/logs/*").values())
    assert TOKEN not in output + str(request)
    assert not any(TOKEN.encode() in content for content in lab.files("**/*").values())
    lab.run("replab", "verify")


def test_a_job_without_its_gpu_fails_and_says_why(lab, hub):
    lab.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "not done" in lab.run(*ON_JOBS, "algo=analytic", "mlflow=false", code=1)
    assert b"hardware=t4" in b"".join(lab.files("chebyshev/runs/raw/*/logs/*").values())


def test_a_job_that_outlives_the_terminal_is_collected(lab, hub):
    hub.paused = True
    process = lab.start(*ON_JOBS, "hardware=cpu", "seed=0,123", "mlflow=false")
    wait_until(lambda: hub.requests)
    process.kill()
    process.wait()
    hub.paused = False
    lab.run("replab", "collect")
    assert [row["status"] for row in lab.table(study="chebyshev")] == ["succeeded"] * 2
    assert len(hub.requests) == 1


def test_ctrl_c_cancels_the_job(lab, hub):
    hub.paused = True
    process = lab.start(*ON_JOBS, "mlflow=false")
    wait_until(lambda: hub.requests)
    process.send_signal(signal.SIGINT)
    lab.finish(process, code=130)
    assert hub.requests[0]["stage"] == "CANCELED"


def test_a_refused_token_is_not_echoed_and_leaves_no_batch(lab, hub):
    lab.env["HF_TOKEN"] = "hf_wrong"
    [line] = lab.run(*ON_JOBS, code=1).splitlines()
    assert "hf_wrong" not in line
    assert not lab.outputs.exists()
