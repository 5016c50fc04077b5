import pytest
import torch

from constructed import plan
from dyck_exp.data import Example
from dyck_exp.device import Device
from dyck_exp.evaluation import scores
from dyck_exp.model import LoopedTransformer
from dyck_exp.schema import Model, Training
from dyck_exp.training import Checkpoint, choose, learning_rate_factor


def test_the_earliest_of_tied_checkpoints_is_selected():
    history = [(50, 0.9, 0.1), (100, 1.0, 0.05), (150, 1.0, 0.01), (200, 0.5, 0.7)]
    chosen = choose([Checkpoint(*point, {}) for point in history])
    assert {name: point.step for name, point in chosen.items()} == {"selected": 100, "tie_by_loss": 150, "last": 200}


def test_the_rate_warms_up_and_falls_to_zero():
    factors = [learning_rate_factor(step, Training(steps=2500, warmup_steps=100)) for step in (0, 99, 1300, 2500)]
    assert factors == pytest.approx([0.01, 1, 0.5, 0])


def test_balanced_exact_match_weighs_the_classes_equally():
    examples = [Example("()", "positive")] * 3 + [Example(")(", "swap")]
    result = scores(examples, [True] * 4)
    assert (result["exact_match"], result["balanced_exact_match"], result["flip_accuracy"]) == (0.75, 0.5, None)


def test_emulated_bfloat16_is_not_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla T4")
    assert Device.open("cuda").facts() == {"device": "Tesla T4", "precision": "float32"}
    assert Device.open("mps").facts()["precision"] == "bfloat16"


def test_a_perturbation_moves_weights_by_one_rounding_error_and_makes_a_unit_exploratory():
    units = plan("dyck", "experiment=rounding")
    assert len(units) == 24 and all(unit.differs == ["perturbation"] for unit in units)
    models = [LoopedTransformer(Model(**units[0].config["model"]), 15) for _ in range(3)]
    models[1].perturb(1), models[2].perturb(2)
    plain, one, two = (torch.nn.utils.parameters_to_vector(model.parameters()) for model in models)
    assert 0 < (one.double() / plain - 1).abs().max() < 2e-7
    assert (one != plain).float().mean() > 0.4 and (one != two).float().mean() > 0.4
