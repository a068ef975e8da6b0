"""From a row's tokens to one vector."""

from lprm.models.encoders.base import Encoder
from lprm.models.encoders.gated import GatedEncoder
from lprm.models.encoders.prototype import PrototypeEncoder
from lprm.models.encoders.transformer import TransformerEncoder

ENCODERS: dict[str, type[Encoder]] = {
    "prototype": PrototypeEncoder,
    "gated": GatedEncoder,
    "transformer": TransformerEncoder,
}
