"""`NiaqueModel.predict_cells` as a graph."""

from lprm.distributions.arrays import Array
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.resolution import least_scale
from lprm.export import tokens
from lprm.export.encoders import ENCODERS
from lprm.export.heads import HEADS
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.tokenizer import Tokenizer


def predict_cells(model: NiaqueModel, tokenizer: Tokenizer, cells: Array) -> QuantileFunction:
    head, encode = HEADS[model.config.head], ENCODERS[model.config.encoder]
    n_slots, size = len(tokenizer.columns) + 1, head.size(model.members[0].head)

    slots = tokens.slots_of(cells, tokenizer)
    embedded = tokens.embed(slots, tokenizer, [member.embedding for member in model.members])
    raws = [
        head.raw(member.head, encode(member.encoder, own, slots.present, n_slots))
        for member, own in zip(model.members, embedded, strict=True)
    ]
    floor = 0.0 if model.resolution is None else float(least_scale(model.resolution[tokenizer.table_id].float()))
    return head.pool(raws, size, floor)
