import json
import signal
import sys
import tarfile
import zipfile
from dataclasses import replace
from importlib import metadata

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from wheel.wheelfile import WheelFile

import walker
from constructed import plan
from hub import TOKEN, Hub
from lab import REPOSITORY, wait_until
from replab.launchers.evidence.plan import Plan
from replab.launchers.execution.remote import hf_jobs
from replab.launchers.execution.remote.wheel import WHEEL_METADATA, build_wheel
from replab.launchers.model.errors import InputError
from replab.launchers.planning.study import load_study
from replab.launchers.provenance import environment

ON_JOBS = ("chebyshev_exp", "-m", "hydra/launcher=hf_jobs")


@pytest.fixture
def hub(lab, tmp_path):
    hub = Hub(tmp_path / "hub")
    lab.env |= hub.client_environment()
    yield hub
    hub.close()


def backend(**options):
    return hf_jobs.HfJobs(
        **{"flavor": None, "timeout_hours": 1, "image": None, "namespace": "lab", "bucket": "b"} | options
    )


def job(*overrides):
    return Plan("chebyshev", "", plan("chebyshev", *overrides), source=load_study("chebyshev").source())


def publish(folder, version):
    """A library of one module, as a wheel."""
    with WheelFile(folder / f"stride-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("stride.py", f"LENGTH = {version}")
        wheel.writestr(f"{wheel.dist_info_path}/WHEEL", WHEEL_METADATA)
        about = f"Metadata-Version: 2.1\nName: stride\nVersion: {version}\nRequires-Python: >=3.9,!=3.10.*\n"
        wheel.writestr(f"{wheel.dist_info_path}/METADATA", about)
    return wheel.filename


def test_a_dry_run_prints_the_request_and_sends_nothing(lab, hub):
    output = lab.run(*ON_JOBS, "dry_run=true")
    assert '"flavor": "t4-medium"' in output and '"attempts": 1' in output and TOKEN not in output
    assert f"pytorch/pytorch:{metadata.version('torch').partition('+')[0]}-cuda12.6" in output
    assert not hub.requests


@pytest.mark.parametrize(
    ("hardware", "options", "cause"),
    [
        ("cpu", {"timeout_hours": 25}, "24 hours"),
        ("cuda", {"flavor": "cpu-basic"}, "hardware=cuda is not"),
        ("t4", {"flavor": "a10g-small"}, "hardware=t4 is not"),
        ("mps", {}, "hardware=mps is not"),
    ],
)
def test_a_job_that_could_not_run_is_refused(hardware, options, cause):
    with pytest.raises(InputError, match=cause):
        backend(**options).describe([job(f"hardware={hardware}")])


def test_a_study_from_a_notebook_is_refused():
    planned = job("hardware=cpu")
    with pytest.raises(InputError, match="move it into a module"):
        backend().describe([replace(planned, source=replace(planned.source, pickled=True))])


def test_a_command_is_refused_before_anything_is_sent(lab, hub):
    lab.write("fit.py", "print(1)")
    output = lab.run("replab", "sweep", "hydra/launcher=hf_jobs", "--", sys.executable, "fit.py", code=2)
    assert "run here or on Slurm" in output
    assert not hub.requests
    assert not list(hub.bucket.rglob("*.zip"))


def test_the_wheel_holds_what_a_build_holds(tmp_path):
    def files(path):
        with zipfile.ZipFile(path) as wheel:
            return {
                name: wheel.read(name) for name in wheel.namelist() if "dist-info" not in name and "COMMIT" not in name
            }

    [built] = WheelBuilder(str(REPOSITORY)).build(directory=str(tmp_path / "hatch"), versions=["standard"])
    assert files(build_wheel(tmp_path)) == files(built)


def test_a_pin_holds_only_for_a_python_that_it_supports():
    pin = Requirement(hf_jobs._pin("numpy"))
    assert str(pin.specifier) == f"=={metadata.version('numpy')}"
    assert pin.marker.evaluate() and not pin.marker.evaluate({"python_full_version": "3.8.0"})


def test_the_checkpoints_address_is_sent_and_their_folder_is_not():
    sent = hf_jobs._without_local_paths(
        job("algo=zoo_ars", "baselines.url='http://127.0.0.1:9/zoo'", "baselines.dir=zoo")
    )
    assert [cell.resources for cell in sent.cells] == [{"url": "http://127.0.0.1:9/zoo"}]
    assert str(REPOSITORY) not in json.dumps(sent.to_json())


def test_a_one_file_study_takes_its_modules_libraries_and_checkpoints_along(lab, hub):
    walker.write(lab.path, "from stride import LENGTH")
    publish(hub.index, "3.0")
    with zipfile.ZipFile(publish(hub.index, "2.0")) as wheel:
        wheel.extractall(lab.path / "site-packages")
    lab.env["PYTHONPATH"] = str(lab.path / "site-packages")
    (lab.path / "unrelated.py").touch()
    sweep = ("walk", "-m", "seed=0,1", "mlflow=false", "note=hello", f"cache='{lab.path}'", "stumble=1")
    on_jobs = (*sweep, "hydra/launcher=hf_jobs")
    lab.run("walk", "seed=2", "mlflow=false")

    hub.faults = {"logs"}
    output = lab.run(*on_jobs, code=1)
    assert "`cache` is a path on this machine" in output
    assert b"log could not be fetched" in b"".join(lab.files("walk/runs/raw/*/logs/*").values())
    assert hub.requests[0]["flavor"] == "cpu-basic"
    lab.run(*on_jobs, "retry=true")
    local, first, failed, resumed = sorted(lab.evidence("walk").attempts, key=lambda a: (a.unit.seed != 2, a.unit.seed))
    assert first.code == resumed.code == local.code and set(local.code) == walker.FILES
    assert first.metrics == {"distance": 70.0, "resumed": 0} and first.facts == {"note": "hello", "cache": "cache"}
    assert resumed.resumed_from == failed.id and resumed.metrics == {"distance": 71.0, "resumed": 1}
    assert [point["step"] for point in resumed.curve()] == [1, 2]
    assert first.batch.id in (lab.outputs / "walk/runs/batches.jsonl").read_text()
    assert not any(b"a lab" in path.read_bytes() for path in hub.bucket.rglob("*") if path.is_file())
    assert local.batch.plan.source.behind and not first.batch.plan.source.behind
    with zipfile.ZipFile(next(hub.bucket.glob("*/in/code.zip"))) as sent:
        assert set(sent.namelist()) == {*walker.FILES, "terrain/slope.txt"}
    output = lab.run(*sweep)
    assert "0 to run" in output and "other code" not in output

    (lab.path / "site-packages/stride-2.0.dist-info/direct_url.json").write_text('{"url": "file:///stride"}')
    assert "cannot install stride" in lab.run("walk", "seed=3", "hydra/launcher=hf_jobs", code=2)


@pytest.mark.slow
def test_a_unit_takes_along_the_results_that_it_builds_on(lab, hub):
    lab.write("chain.py", walker.CHAIN)
    lab.write("launch.py", "from chain import second\nsecond()\n")
    lab.run("launch.py", "seed=1", "gain=2", "mlflow=false", "hydra/launcher=hf_jobs")
    assert [attempt.metrics["score"] for attempt in lab.evidence("second").attempts] == [202.5]
    assert len(hub.requests) == 2


def test_a_packaged_study_is_sent_and_a_lost_file_blocks_nothing(lab, hub):
    hub.lost = "rows.csv"
    sweep = ("fault_study", "seed=0", "mlflow=false", "hydra/launcher=hf_jobs")
    assert "arrived damaged" in lab.run(*sweep, code=1)
    [kept] = lab.files("faults/runs/raw/*/logs/*.damaged.tar")
    with tarfile.open(kept) as damaged:
        assert b'"succeeded"' in damaged.extractfile("./records.jsonl").read()
    assert "1 to run" in lab.sweep("seed=0")
    lab.run("replab", "verify")


def test_this_very_code_runs_and_the_grade_follows_what_the_job_detected(lab, hub):
    hub.gpu = "Tesla T4"
    output = lab.run(*ON_JOBS, "hardware=cpu", "algo=analytic", "hydra.launcher.flavor=t4-medium")
    [request] = hub.requests
    assert (request["flavor"], request["timeoutSeconds"]) == ("t4-medium", 6 * 3600)
    assert (hub.folder / "job0/site-packages/chebyshev_exp").is_dir()
    [attempt] = lab.evidence("chebyshev").attempts
    assert attempt.batch.environment["code_sha256"] == environment.detect()["code_sha256"]
    assert [row["grade"] for row in lab.table("summary", "chebyshev")] == ["full"]
    assert lab.mirrored() == [(attempt.id, "FINISHED")]
    assert b"prints ***" in b"".join(lab.files("chebyshev/runs/raw/*/logs/*").values())
    assert TOKEN not in output + str(request)
    assert not any(TOKEN.encode() in content for content in lab.files("**/*").values())
    lab.run("replab", "verify")


@pytest.mark.slow
def test_a_job_without_its_gpu_fails_and_says_why(lab, hub):
    lab.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "not done" in lab.run(*ON_JOBS, "algo=analytic", "mlflow=false", code=1)
    assert b"hardware=t4" in b"".join(lab.files("chebyshev/runs/raw/*/logs/*").values())


@pytest.mark.slow
def test_a_job_that_outlives_the_terminal_is_collected_even_if_the_first_release_sent_it(lab, hub):
    hub.paused = True
    one_job = ("seed=0,123", "seeds_per_job=200", "workers=2")
    process = lab.start("fault_study", "-m", "hydra/launcher=hf_jobs", *one_job, "mlflow=false")
    wait_until(lambda: hub.requests)
    process.kill()
    process.wait()
    hub.paused = False
    [path] = lab.files("faults/runs/raw/*/plan.json")
    stored = json.loads(path.read_bytes())
    released = {"name": "hf_jobs", "flavor": "t4-medium", "timeout_hours": 6.0, "image": "python:3.11"}
    released = {"format": 1, "backend": released | {"namespace": None, "bucket": "replab"}, "workers": 2}
    kept = ("study", "command", "units", "cells", "batch_id", "created", "submitted_by")
    path.write_text(json.dumps({key: stored[key] for key in kept} | released))
    lab.run("replab", "collect")
    assert [row["status"] for row in lab.table()] == ["succeeded"] * 2
    assert len(hub.requests) == 1


def test_no_secret_from_the_environment_is_uploaded(lab, hub):
    lab.env["SERVICE_TOKEN"] = "made-up-secret-value"
    sweep = lab.study("return 1.0", config='login: str = "${oc.env:SERVICE_TOKEN}"')
    assert "reads the secret SERVICE_TOKEN" in sweep("hydra/launcher=hf_jobs", code=2)
    sweep = lab.study("return len('made-up-secret-value')")
    assert "holds the value of the secret SERVICE_TOKEN" in sweep("hydra/launcher=hf_jobs", code=2)
    assert not hub.requests and not hub.bucket.exists()


def test_ctrl_c_cancels_the_job(lab, hub):
    hub.paused = True
    process = lab.start(*ON_JOBS, "mlflow=false")
    wait_until(lambda: hub.requests)
    process.send_signal(signal.SIGINT)
    lab.finish(process, code=130)
    assert hub.requests[0]["stage"] == "CANCELED"


def test_a_silent_service_a_public_bucket_or_a_refused_token_leaves_no_batch(lab, hub):
    hub.faults, lab.env["HF_HUB_DOWNLOAD_TIMEOUT"] = {"silent"}, "1"
    assert "timed out" in lab.run("fault_study", "hydra/launcher=hf_jobs", code=1)
    del lab.env["HF_HUB_DOWNLOAD_TIMEOUT"]
    hub.faults = {"public"}
    assert "lab/replab is public" in lab.run("fault_study", "hydra/launcher=hf_jobs", code=2)
    lab.env["HF_TOKEN"] = "hf_wrong"
    [line] = lab.run(*ON_JOBS, code=1).splitlines()
    assert "hf_wrong" not in line
    assert not lab.outputs.exists()
