"""From a row's vector to a distribution. A new head is one module, and one line here."""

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
