"""From a row's vector to a distribution.

A head is an `nn.Module` whose `forward(features, z)` gives the quantiles at the levels Phi(z), and whose
`loss(features, labels, levels)` gives each row's loss.
"""

from lprm.models.heads.quantile import QuantileHead

HEADS = {"quantile": QuantileHead}
