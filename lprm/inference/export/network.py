"""`NiaqueModel.predict_cells` as a graph."""

import numpy as np

from lprm.distributions.resolution import least_scale
from lprm.inference.export import quantiles, tokens
from lprm.inference.export.encoders import ENCODERS
from lprm.inference.export.graph import Array, hstack, in_chunks
from lprm.inference.export.heads import HEADS
from lprm.inference.export.quantiles import Quantiles
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.tokenizer import Tokenizer
from lprm.tables.tokens import VARIABLE

CHUNK_TOKENS = 768  # that pass through the network at once, so that the work stays in a CPU's cache


def predict_cells(model: NiaqueModel, tokenizer: Tokenizer, cells: Array) -> Quantiles:
    head, encode = HEADS[model.config.head], ENCODERS[model.config.encoder]
    n_slots, size = len(tokenizer.columns) + 1, head.size(model.members[0].head)

    def raw_outputs(packed: Array) -> Array:
        slots = tokens.Slots(*(packed[:, start : start + n_slots] for start in range(0, 3 * n_slots, n_slots)))
        outputs = []
        for member in model.members:
            features = encode(member.encoder, tokens.embed(slots, tokenizer, member.embedding), slots.present, n_slots)
            outputs.append(head.raw(member.head, features))
        return hstack(outputs)

    slots = tokens.slots_of(cells, tokenizer)
    raw = in_chunks(raw_outputs, hstack(slots), 3 * n_slots, max(8, CHUNK_TOKENS // n_slots)).astype(float)
    raws = [raw[:, start : start + size] for start in range(0, size * len(model.members), size)]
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
