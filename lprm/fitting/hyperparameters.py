"""The sizes and rates of training, which change smoothly with the size of the table.

They were chosen on tables of the demo corpus and of LPRM-101 whose role is `pretrain`, never on held-out ones.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from lprm.corpus.sampling.augmentation import Noise
from lprm.models.configuration_niaque import NiaqueConfig
from lprm.tables.schema import N_QUANTILES
from lprm.training.recipe import TrainSettings

# Each of the tuples below has a value for each of these table sizes. In between, it is interpolated on a log scale.
_ROWS = (30, 300, 1_000, 5_000, 20_000, 100_000, 1_000_000, 10_000_000)
_BATCH = (32, 64, 96, 192, 256, 512, 1024, 1024)
_STEPS = (80, 160, 230, 500, 850, 2_000, 8_000, 30_000)
_RATE = (0.02, 0.02, 0.02, 0.012, 0.01, 0.01, 0.007, 0.005)
_BOOST = (4.0, 1.5, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0)  # multiplies the rate, for new variables under the quantile head
_DECAY = (0.01, 0.01, 0.02, 0.1, 0.1, 0.1, 0.05, 0.02)
_KNOT_SCALE = (0.1, 0.15, 0.2, 0.4, 0.5, 0.5, 0.5, 0.5)
_DROPOUT = (0.03, 0.03, 0.03, 0.02, 0.02, 0.02, 0.02, 0.02)
_SINGLE_FEATURE_ROWS = (0.02, 0.02, 0.02, 0.01, 0.005, 0.005, 0.005, 0.005)

_EMBEDDING_RATE_FACTOR, _MOST_EMBEDDING_RATE = 2.0, 0.02  # embeddings learn at this multiple of the rate, up to a cap
_USUAL_COLUMNS = 14  # a wider table gets smaller batches, so that it takes no longer
_DECODER_TOKENS = 6  # the decoder costs about as much for each row as this many tokens do

# For the gated encoder, these multiply the values above. A table with little noise gains from every step, and the
# others stop early. In the same time, many small batches do better than fewer large ones, more width or a third member.
_GATED_STEPS, _GATED_BATCH = 2.3, 0.7
_GATED_NOISE = Noise(4, feature_dropout=0.01, single_feature_rows=0.003)
_GATED_DECODER_TOKENS = 16  # its tokens cost less

_STUDENT_ROWS, _STUDENT_STEPS, _STUDENT_BATCH = (30, 200, 800, 2_000), (400, 400, 500, 660), (64, 104, 172, 230)
# These multiply the batch. A wide table's student has to add up many small effects, which takes large batches too.
_STUDENT_COLUMNS, _STUDENT_BATCH_FACTORS = (14, 26, 150, 1_000), (1.6, 1.0, 1.0, 0.15)
# A rank is a broken line through its column's quantiles. Only with a knot at each of them can a network undo those
# bends, and follow a smooth function of the column. On a table with little noise, one knot less can cost a fifth.
N_KNOTS = N_QUANTILES
TAUGHT_WIDTH = 64  # of a student and of its teacher's members. In the same time, more steps do better than more width.
# With the gated encoder, a student loses under half as much of its teacher's accuracy as with the prototype encoder.
STUDENT_SHAPE = {"encoder": "gated", "width": TAUGHT_WIDTH, "embedding_size": 64, "n_knots": N_KNOTS, "knot_scale": 0.3}
QUICK_STUDENT_STEPS = 150  # the fewest, whatever `max_steps` is

_USUAL_WIDTH, _USUAL_DEPTH = 128, 4  # of the largest trunks that the rates above were chosen for

LIKE_RATE = 0.1  # multiplies the rate, when the variables of a related table only need adapting
LIKE_STUDENT_RATE = 0.1  # the same for a student


@dataclass(frozen=True)
class Stopping:
    """When a validation loss that has stopped falling ends the training."""

    n_checks: int = 25  # validations in a run that does not stop early
    least_gain: float = 0.0  # a fall by a smaller share of the loss does not count
    overrun: float = 2.0  # training goes on to at least this multiple of the step of the last fall


@dataclass(frozen=True)
class Hyperparameters:
    settings: TrainSettings
    noise: Noise
    knot_scale: float
    boost: float
    stopping: Stopping = Stopping()
    shape: dict[str, Any] = field(default_factory=dict)  # where new members differ from the default shape

    def boosted_settings(self) -> TrainSettings:
        """The settings with the trunk's learning rate times `boost`, and the embeddings' times its square root."""
        rate, factor = self.settings.learning_rate * self.boost, self.settings.embedding_rate / self.boost**0.5
        return self.settings.model_copy(update={"learning_rate": rate, "embedding_rate": factor})


def usual(n_rows: int, n_columns: int, seed: int) -> Hyperparameters:
    interpolate = partial(_interpolate, n_rows, _ROWS)
    settings = TrainSettings(
        steps=round(interpolate(_STEPS)),
        batch_size=_batch_size(interpolate(_BATCH), n_columns),
        seed=seed,
        optimizer="muon",
        learning_rate=interpolate(_RATE),
        embedding_rate=min(_EMBEDDING_RATE_FACTOR, _MOST_EMBEDDING_RATE / interpolate(_RATE)),
        weight_decay=interpolate(_DECAY),
    )
    return Hyperparameters(
        settings=settings,
        noise=Noise(4, interpolate(_DROPOUT), interpolate(_SINGLE_FEATURE_ROWS)),
        knot_scale=interpolate(_KNOT_SCALE),
        boost=interpolate(_BOOST),
    )


def gated(n_rows: int, n_columns: int, seed: int) -> Hyperparameters:
    """For new members with the gated encoder."""
    plain = usual(n_rows, n_columns, seed)
    batch_size = _batch_size(_GATED_BATCH * _interpolate(n_rows, _ROWS, _BATCH), n_columns, _GATED_DECODER_TOKENS)
    changes = {
        "steps": round(_GATED_STEPS * plain.settings.steps),
        "batch_size": batch_size,
        "muon_iterations": 3,
        "embedding_decay": plain.settings.weight_decay,
    }
    return replace(
        plain,
        settings=plain.settings.model_copy(update=changes),
        noise=_GATED_NOISE,
        stopping=Stopping(40, least_gain=0.002, overrun=1.0),  # so many validation rows show a plateau clearly
        shape={"encoder": "gated", "width": 64 if n_rows <= 15_000 else 96 if n_rows <= 50_000 else 128},
    )


def for_trunk(settings: TrainSettings, trunk: NiaqueConfig) -> TrainSettings:
    """The settings with a lower rate for a large trunk. The embeddings keep theirs.

    A step of Muon changes a layer's output in proportion to the root of its width, and the layers' changes add up.
    """
    depth = trunk.n_blocks * trunk.n_layers
    excess = max(1.0, (trunk.width / _USUAL_WIDTH) ** 0.5 * depth / _USUAL_DEPTH)
    return settings.model_copy(
        update={"learning_rate": settings.learning_rate / excess, "embedding_rate": settings.embedding_rate * excess}
    )


def student_settings(n_rows: int, n_columns: int, seed: int) -> TrainSettings:
    """For distillation. A teacher's answers have no noise to overfit, so a student needs no early stop."""
    factor = _interpolate(n_columns, _STUDENT_COLUMNS, _STUDENT_BATCH_FACTORS)
    return TrainSettings(
        steps=round(_interpolate(n_rows, _STUDENT_ROWS, _STUDENT_STEPS)),
        batch_size=max(16, round(factor * _interpolate(n_rows, _STUDENT_ROWS, _STUDENT_BATCH))),
        seed=seed,
        optimizer="muon",
        muon_iterations=3,
        learning_rate=0.015,
        embedding_rate=2.5,
        weight_decay=0.2,
    )


def student_start(n_columns: int) -> float:
    """Multiplies the first embeddings of a student's variables. It would take long to unlearn many random effects."""
    return _interpolate(n_columns, (24, 100), (0.3, 0.15))


def recorded(settings: TrainSettings) -> dict[str, Any]:
    return {"batch_size": settings.batch_size, "learning_rate": settings.learning_rate, "max_steps": settings.steps}


def _interpolate(size: int, sizes: tuple[int, ...], values: tuple[float, ...]) -> float:
    return float(np.exp(np.interp(np.log(max(size, 1)), np.log(sizes), np.log(values))))


def _batch_size(size: float, n_columns: int, decoder_tokens: int = _DECODER_TOKENS) -> int:
    return max(16, round(size * min(1.0, (_USUAL_COLUMNS + decoder_tokens) / (n_columns + decoder_tokens))))
