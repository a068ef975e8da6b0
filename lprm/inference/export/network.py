"""`NiaqueModel.predict_cells` as a graph."""

import numpy as np

from lprm.distributions.resolution import least_scale
from lprm.inference.export import quantiles, tokens
from lprm.inference.export.encoders import ENCODERS
from lprm.inference.export.graph import Array
from lprm.inference.export.heads import HEADS
from lprm.inference.export.quantiles import Quantiles
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.tokenizer import Tokenizer
from lprm.tables.tokens import VARIABLE


def predict_cells(model: NiaqueModel, tokenizer: Tokenizer, cells: Array) -> Quantiles:
    head, encode = HEADS[model.config.head], ENCODERS[model.config.encoder]
    n_slots, size = len(tokenizer.columns) + 1, head.size(model.members[0].head)

    slots = tokens.slots_of(cells, tokenizer)
    embedded = tokens.embed(slots, tokenizer, [member.embedding for member in model.members])
    raws = [
        head.raw(member.head, encode(member.encoder, own, slots.present, n_slots))
        for member, own in zip(model.members, embedded, strict=True)
    ]
    floor = None if model.resolution is None else float(least_scale(model.resolution[tokenizer.table_id].float()))
    answers = head.pool(raws, size, floor or 0.0)
    answers = quantiles.calibrated(answers, model.calibration[tokenizer.table_id].cpu().double().numpy(), floor)
    spreads = getattr(model, "absent_spread", None)  # a model that lprm 0.3.0 pickled lacks the attribute
    if spreads is None or not spreads.any():
        return answers
    variances = spreads.cpu().double().square().numpy()
    own = np.append(variances[tokenizer.blank_words[:, VARIABLE]], 0)[:, None]
    absent = variances.sum() - slots.present.astype(float) @ own
    return quantiles.widened(answers, np.sqrt(np.where(absent > 1e-9, absent, 0)))
