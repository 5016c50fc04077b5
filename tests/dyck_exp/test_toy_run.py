import json
import os

from safetensors.torch import load

from lab import REPOSITORY, SUPPORT


def test_a_toy_run_reaches_the_tables_and_repeats_exactly(lab):
    # Beside an accelerator, a backward() in the warm-up would fail every unit that is forked after it.
    lab.env["PYTHONPATH"] += f"{os.pathsep}{SUPPORT / 'beside_accelerator'}"
    lab.run("dyck_exp", "-m", "profile=toy", "mlflow=false")
    assert (lab.path / "saw-an-accelerator").exists()
    lab.env["PYTHONPATH"] = str(SUPPORT)
    [claim] = lab.table("claims", "dyck")
    assert (claim["verdict"], claim["grade"]) == ("incomplete", "toy")
    assert len(lab.table("evaluations", "dyck")) == 2 * 2 * 3 * 4
    assert {row["role"] for row in lab.table("paired_tests", "dyck")} == {"exploratory"}
    lock = json.loads((REPOSITORY / "conf/dyck/dyck.lock.json").read_text())["entries"][-1]["sha256"]
    runs = lab.table(study="dyck")
    assert {(row["protocol_hash"], row["precision"]) for row in runs} == {(lock, "float32")}
    assert all(row["arithmetic"].startswith("portable") for row in runs)
    assert len({row["far_set_sha256"] for row in runs}) == 1

    first = lab.evidence("dyck").attempts
    assert len({attempt.files["last.safetensors"] for attempt in first}) == 4
    assert sum(tensor.numel() for tensor in load(first[0].read("selected.safetensors")).values()) == 24_128
    lab.outputs = lab.path / "again"
    lab.run("dyck_exp", "profile=toy", "arm=p0", "seed=1000", "mlflow=false", "output_dir=again")
    [again] = lab.evidence("dyck").attempts
    assert again.files == first[0].files
