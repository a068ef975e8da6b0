"""How sharp the density of a head that is trained by likelihood may get, for each table's target."""

import numpy as np

from lprm.distributions.resolution import is_discrete, resolution_of
from lprm.errors import listing, warn
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor

PEAK_WIDTH = 0.4  # of the range of labels that stands for a point mass. A peak this narrow lies almost wholly inside.


def set_resolution(model: NiaqueModel, processor: NiaqueProcessor, table: str, targets: np.ndarray) -> None:
    """Store the gap between the target's values, which limits how sharp a likelihood head's density can get."""
    if model.resolution is None:
        return
    tokenizer = processor.tokenizer(table)
    if tokenizer.target_kind in ("amount", "count"):
        label_map = tokenizer.label_map
        gap = resolution_of(label_map.labels(targets, tokenizer.typical_exposure))
        around_zero = 2 * max(-label_map.zero, 0) / label_map.scale * (targets == 0).any()
        resolution = PEAK_WIDTH * max(gap, around_zero)
    else:
        resolution = resolution_of(targets) / tokenizer.scale
    model.resolution[tokenizer.table_id] = resolution


def has_misleading_density(processor: NiaqueProcessor, table: str, targets: np.ndarray) -> bool:
    """Whether the target often repeats a value that its distribution has no point mass for."""
    kind = processor.tables[table].target.kind
    return kind != "count" and is_discrete(targets[targets > 0] if kind == "amount" else targets)


def warn_of_discrete(head: str, tables: list[str]) -> None:
    if tables:
        warn(
            f"The target of {listing(tables, 3)} is discrete, or often repeats a value, so its density and NLL mean "
            f'little. The head "{head}" bounds their sharpness by the gap between values. "quantile" may suit it.'
        )
