"""The choice of a device, on machines with made-up GPUs."""

import copy
import pickle

import numpy as np
import pytest
import torch

from lprm import LprmError, LprmWarning, NiaqueContextRegressor
from lprm.answers import predictor
from lprm.devices import pick_device
from lprm.training.launch import Placement
from tests.helpers import houses, pretrain

V100, A100 = (7, 0), (8, 0)
FRAME = houses(30)
X = FRAME.drop(columns="price")


@pytest.fixture
def install(monkeypatch):
    """Call it with the capability of each GPU. The build of torch is one for CUDA 13, which has no code for V100s."""

    def with_gpus(*gpus):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpus))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: gpus[index])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "card")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90", "compute_90"])

    return with_gpus


@pytest.fixture
def chosen(monkeypatch):
    """The devices that predictors ask for. Their models stay on the CPU."""
    names = []
    monkeypatch.setattr(predictor, "on_device", lambda model, device: names.append(str(device)) or model)
    return names


def pickled_for(device, estimator):
    return pickle.loads(pickle.dumps(copy.copy(estimator).set_params(device=device)))


def test_auto_takes_a_gpu_only_if_torch_has_code_for_it(install):
    install(A100, A100)
    assert (str(pick_device()), str(pick_device("auto", 1, n_ranks=2))) == ("cuda:0", "cuda:1")
    install(V100)
    with pytest.warns(LprmWarning, match="on the CPU.*no code.*cu126"):
        assert str(pick_device()) == "cpu"


@pytest.mark.parametrize(("wanted", "n_ranks"), [("cuda", 1), ("cuda:1", 1), ("auto", 2)])
def test_a_stated_gpu_and_the_gpu_of_a_rank_are_not_traded_for_the_cpu(wanted, n_ranks, install):
    install(V100, V100)
    with pytest.raises(LprmError, match="no code"):
        pick_device(wanted, 0, n_ranks)


def test_a_run_of_two_ranks_stops_at_a_gpu_that_torch_has_no_code_for(shards, tmp_path, install):
    install(V100, V100)
    with pytest.raises(LprmError, match="no code"):
        pretrain(shards, tmp_path, "train.device=auto", placement=Placement(1, 2, 1))


@pytest.mark.parametrize(("gpus", "device"), [([], "cpu"), ([A100], "cuda:0"), ([A100, A100], "cuda:1")])
def test_a_pickle_for_the_second_gpu_predicts_on_what_there_is(gpus, device, fitted, install, chosen):
    expected = pickled_for("cpu", fitted).predict(X)
    install(*gpus)
    np.testing.assert_array_equal(pickled_for("cuda:1", fitted).predict(X), expected)
    assert chosen == ["cpu", device]


@pytest.mark.parametrize("device", ["auto", "cuda", "cuda:1"])
def test_a_pickle_predicts_beside_a_gpu_that_torch_has_no_code_for(device, fitted, install):
    expected = pickled_for("cpu", fitted).predict(X)
    install(V100)
    with pytest.warns(LprmWarning, match="on the CPU"):
        np.testing.assert_array_equal(pickled_for(device, fitted).predict(X), expected)


@pytest.mark.slow
def test_a_fit_beside_a_gpu_that_torch_has_no_code_for_is_the_cpus(install):
    expected = NiaqueContextRegressor(device="cpu").fit(X, FRAME.price).predict(X)
    install(V100)
    with pytest.warns(LprmWarning, match="on the CPU"):
        np.testing.assert_array_equal(NiaqueContextRegressor().fit(X, FRAME.price).predict(X), expected)
    with pytest.raises(LprmError, match="no code"):
        NiaqueContextRegressor(device="cuda").fit(X, FRAME.price)


def test_a_misspelt_device_is_not_taken_for_a_missing_one(fitted, install):
    install(A100)
    with pytest.raises(LprmError, match="Unknown device"):
        pickled_for("gpu", fitted).predict(X)
