"""These need an NVIDIA GPU, and are skipped elsewhere: `make test-gpu`."""

import pytest

from replab.launchers.provenance.environment import installed_gpus

pytestmark = [pytest.mark.gpu, pytest.mark.full, pytest.mark.skipif(not installed_gpus(), reason="needs a GPU")]
ON_CUDA = "seeds=range(2), devices=['cuda']"
APPLICATION = """
import hydra, torch
hydra.main(version_base=None)(lambda config: torch.cuda.device_count())()
"""


def test_a_torch_unit_computes_on_cuda_and_its_files_are_seen(lab):
    lab.write("gain.txt", "3")
    body = """
        import torch
        return (torch.arange(4, device=run.device) * int(open("gain.txt").read())).sum().item()
    """
    lab.study(body, options=ON_CUDA)("hardware=cuda", "seed=0")
    [attempt] = lab.evidence("mine").attempts
    assert attempt.metrics == {"value": 18}
    assert "gain.txt" in attempt.data
    assert "driver" in attempt.machine["gpu"]


def test_two_units_share_one_gpu(lab):
    body = """
        import torch
        held = torch.ones(1, device=run.device)
        (run.folder / "holds").touch()
        while len(list(run.folder.parent.glob("*/holds"))) < 2:
            time.sleep(0.05)
        return {"seen": torch.cuda.device_count(), "held": held.item()}
    """
    lab.env["CUDA_VISIBLE_DEVICES"] = lab.env.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    lab.study(body, options=ON_CUDA)("hardware=cuda", "units_per_gpu=2", "time_limit=120")
    assert [attempt.metrics for attempt in lab.evidence("mine").attempts] == [{"seen": 1, "held": 1}] * 2


def test_an_application_sees_all_gpus_unless_it_is_told_to_use_the_cpu(lab):
    import torch

    lab.write("app.py", APPLICATION)
    sweep = ("app.py", "-m", "hydra/launcher=replab", "hydra.launcher.mlflow=false")
    lab.run(*sweep, "+seed=0")
    lab.run(*sweep, "+seed=1", "hydra.launcher.device=cpu")
    assert [attempt.metrics["value"] for attempt in lab.evidence("app").attempts] == [torch.cuda.device_count(), 0]


def test_the_dyck_toy_run_is_in_bfloat16(lab):
    import torch

    lab.run("dyck_exp", "-m", "profile=toy", "hardware=cuda", "mlflow=false")
    precision = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    assert {attempt.facts["precision"] for attempt in lab.evidence("dyck").attempts} == {precision}
