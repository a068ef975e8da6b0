"""A large likelihood head predicts in bounded memory."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lprm.models.heads import likelihood
from lprm.models.heads.bernstein import BernsteinHead
from lprm.models.heads.mixture import MixtureHead


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


def features(n_rows):
    return torch.randn(n_rows, 4, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("head_class", "n_rows"), [(MixtureHead, 2), (BernsteinHead, 25)])
def test_the_largest_head_allocates_no_tensor_over_17_megabytes(head_class, n_rows):
    """In one piece, these rows would take 64 megabytes in the mixture, and 25 in the other head."""
    with LargestTensor() as largest:
        head_class(4, 1000).distribution(features(n_rows))
    assert 8 * largest.size < 17e6


@pytest.mark.parametrize("head_class", [MixtureHead, BernsteinHead])
def test_chunks_change_no_quantile(head_class, monkeypatch):
    head, levels = head_class(4, 6), [0.01, 0.3, 0.9]
    whole = head.distribution(features(5)).quantiles(levels)
    monkeypatch.setattr(likelihood, "CHUNK_VALUES", 200)
    assert head.distribution(features(5)).quantiles(levels) == pytest.approx(whole, abs=1e-9)
