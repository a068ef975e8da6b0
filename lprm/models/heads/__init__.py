"""Heads turn a row's vector into a distribution. CONTRIBUTING.md says how to add one."""

from lprm.models.heads.base import Head
from lprm.models.heads.bernstein import BernsteinHead
from lprm.models.heads.gaussian import ConstantGaussianHead, GaussianHead
from lprm.models.heads.mixture import MixtureHead
from lprm.models.heads.quantile import QuantileHead

HEADS: dict[str, type[Head]] = {
    "quantile": QuantileHead,
    "bernstein": BernsteinHead,
    "mixture": MixtureHead,
    "gaussian": GaussianHead,
    "gaussian-constant": ConstantGaussianHead,
}
