import numpy as np
import pytest
import torch

from lprm import LprmError, LprmWarning, NiaqueRegressor, devices
from lprm.pretraining.recipe import load_recipe
from lprm.training.optimizer import Muon, orthogonalize
from lprm.training.recipe import TrainSettings
from lprm.training.schedule import Extension, learning_rate
from tests.helpers import houses


def test_the_paper_recipe_is_as_published():
    paper = load_recipe("paper")
    assert (paper.model.width, paper.model.n_blocks, paper.model.n_layers) == (1024, 4, 2)
    assert (paper.train.batch_size, paper.data.feature_dropout) == (512, 0.2)
    rates = [learning_rate(paper.train, step) for step in (1, 500_000, 500_001, 600_001, 700_001)]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-5, 1e-6, 1e-7])


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("tiny", ["train.step=5"], 'Unknown key "train.step".*Did you mean "train.steps"'),
        ("tiny", ["trian.steps=5"], 'Did you mean "train"'),
        ("tiny", ["steps=5"], 'Did you mean "train.steps"'),
        ("tiny", ["train.steps=-1"], 'Bad "train.steps"'),
        ("tiny", ["train.learning_rate=.nan"], "finite"),
        ("tiny", ["train.steps"], "KEY=VALUE"),
        ("tiny", ["train.optimizer=muon", "deepspeed.zero_stage=2"], "Muon needs whole matrices"),
        ("smal", [], 'Did you mean "small"'),
    ],
)
def test_mistakes(name, overrides, message):
    with pytest.raises(LprmError, match=message):
        load_recipe(name, overrides)


def test_a_file_named_small_in_the_working_folder_does_not_shape_a_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small").write_text("model: {width: 8}")
    frame = houses(30)
    model = NiaqueRegressor(None, n_members=1, max_steps=1).fit(frame.drop(columns="price"), frame.price)
    assert model.model_.config.width == 128
    assert load_recipe("small").model.width == 8  # a user who names the file still gets it


def test_overrides_and_the_resolved_recipe(tmp_path):
    recipe = load_recipe("base", ["train.learning_rate=3e-4", "data.weights.v1.2=4", "deepspeed.zero_stage=1"])
    assert recipe.train.learning_rate == 3e-4 and recipe.data.weights == {"v1.2": 4}
    with pytest.warns(LprmWarning, match="AdamW"):
        recipe = recipe.with_optimizer_chosen()
    (tmp_path / "r.yaml").write_text(recipe.to_yaml())
    assert load_recipe(tmp_path / "r.yaml").flat() == recipe.flat() and recipe.train.optimizer == "adamw"


@pytest.mark.parametrize(("schedule", "late"), [("linear", 0.25), ("cosine", (1 - 0.5**0.5) / 2), ("constant", 1)])
def test_schedules(schedule, late):
    settings = TrainSettings(steps=100, warmup=0.2, learning_rate=1, schedule=schedule)
    assert [learning_rate(settings, step) for step in (10, 20, 81)] == pytest.approx([0.5, 1, late])


@pytest.mark.parametrize("schedule", ["linear", "cosine"])
@pytest.mark.parametrize("lengths", [(48, 96), (7200, 7220), (7200, 28_800), (500, 2000, 2100)])
def test_an_extended_run_keeps_its_past_and_climbs_gently_to_the_longer_schedule(schedule, lengths):
    settings = [TrainSettings(steps=steps, schedule=schedule) for steps in lengths]
    extensions = [Extension(steps, steps) for steps in lengths[:-1]]
    rates = np.array([learning_rate(settings[-1], step, extensions) for step in range(1, lengths[-1] + 1)])
    assert list(rates[: lengths[0]]) == [learning_rate(settings[0], step + 1) for step in range(lengths[0])]
    later = rates[lengths[0] - 1 :]
    assert (later[1:] / later[:-1]).max() <= 1.25 + 1e-9 and rates[-1] == learning_rate(settings[-1], lengths[-1])
    assert later.max() > 5 * later[0]


def test_muon_agrees_with_torchs_and_refuses_flat_matrices():
    random = torch.Generator().manual_seed(0)
    start, *gradients = torch.randn(4, 24, 10, generator=random)
    ours, theirs = torch.nn.Parameter(start.clone()), torch.nn.Parameter(start.clone())
    optimizers = [
        Muon([ours], {"lr": 0.1, "weight_decay": 0.1, "muon": True, "iterations": 5}),
        torch.optim.Muon([theirs], lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for gradient in gradients:
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * (ours - start).norm()  # torch's works in bfloat16
    uneven = torch.linalg.qr(start).Q * torch.logspace(0, -1.8, 10)
    for iterations in (3, 5):
        assert (torch.linalg.svdvals(orthogonalize(uneven[None], iterations)) - 1).abs().max() < 0.35
    with pytest.raises(RuntimeError, match="flattened"):
        Muon([torch.nn.Parameter(start.flatten())], {"muon": True}).step()


def test_a_torch_build_without_the_cards_code_is_refused():
    cuda13 = ["sm_75", "sm_80", "sm_90", "compute_90"]
    with pytest.raises(LprmError, match=r"V100 \(sm_70\).*cu126"):
        devices.check_build("V100", (7, 0), cuda13)
    with pytest.raises(LprmError, match="CUDA 13"):
        devices.check_build("B200", (10, 0), ["sm_70", "sm_90"])
    for capability in ((8, 6), (12, 0)):
        devices.check_build("newer", capability, cuda13)


@pytest.mark.parametrize(
    ("device", "capability", "chosen"), [("cpu", None, "fp32"), ("cuda", (7, 0), "fp16"), ("cuda", (8, 0), "bf16")]
)
def test_precision_auto(device, capability, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert devices.pick_precision("auto", torch.device(device)) == chosen


@pytest.mark.parametrize("iterations", [3, 5])
def test_muon_stays_bounded_in_bfloat16(iterations, monkeypatch):
    monkeypatch.setattr("lprm.training.optimizer.is_ampere_or_later", lambda device: True)
    random = torch.Generator().manual_seed(0)
    nearly_flat = torch.randn(500, 4, 16, generator=random) * torch.rand(500, 4, 1, generator=random) ** 4
    assert torch.linalg.svdvals(orthogonalize(nearly_flat, iterations)).max() < 1.6


def test_a_dead_unit_leaves_muon_no_subnormal_numbers():
    weight = torch.nn.Parameter(torch.ones(4, 4))
    muon = Muon([weight], {"lr": 0.01, "weight_decay": 0.0, "muon": True, "iterations": 3})
    weight.grad = torch.diag(torch.tensor([1.0, 1.0, 1.0, 1e-27]))
    assert not orthogonalize(weight.grad[None])[0, 3].any()
    muon.step()
    weight.grad[3] = 0
    for _ in range(100):
        muon.step()
    momentum = muon.state[weight]["momentum"]
    assert momentum[:3].any() and not momentum[3].any()
