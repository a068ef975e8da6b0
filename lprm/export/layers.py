"""Torch's layers as nodes."""

from typing import Any

import numpy as np
import torch

from lprm.distributions.arrays import Array
from lprm.export.graph import op


def array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().float().numpy()


def linear(layer: Any, x: Array) -> Array:
    """Of a matrix. ONNX Runtime fuses a ReLU that follows."""
    return op("Gemm", x, array(layer.weight), *([] if layer.bias is None else [array(layer.bias)]), transB=1)


def relu(x: Array) -> Array:
    return op("Relu", x)


def layer_norm(layer: Any, x: Array) -> Array:
    return op("LayerNormalization", x, array(layer.weight), array(layer.bias), epsilon=layer.eps)
