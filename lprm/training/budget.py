"""The defaults of fine-tuning, by the size of the table."""

import numpy as np

from lprm.corpus.noise import Noise
from lprm.training.recipe import TrainSettings

NOISE = Noise(levels_per_row=4, feature_dropout=0.03, single_feature_rows=0.02)
LEARNING_RATE = 2e-2
LIKE_RATE = 0.1  # the share of the rate at which the variables of a related table are adapted, rather than learned
EMBEDDING_RATE = 1.0
DECAY = 0.01
EMBEDDING_DECAY = 0.01

# Between these sizes, the other lines are interpolated on a log scale.
_ROWS = (30, 300, 1_000, 5_000, 20_000, 100_000, 1_000_000, 10_000_000)
_BATCH = (32, 64, 96, 192, 256, 512, 1024, 1024)
_STEPS = (80, 160, 250, 450, 800, 2_000, 8_000, 30_000)
_USUAL_COLUMNS = 14  # a wider table gets smaller batches, so that it takes no longer


def default_members(n_rows: int) -> int:
    return 4 if n_rows <= 50_000 else 2 if n_rows <= 300_000 else 1


def default_settings(n_rows: int, n_columns: int, seed: int) -> TrainSettings:
    batch, steps = (np.exp(np.interp(np.log(n_rows), np.log(_ROWS), np.log(line))) for line in (_BATCH, _STEPS))
    # The decoder costs about as much as six tokens.
    batch *= min(1.0, (_USUAL_COLUMNS + 6) / (n_columns + 6))
    return TrainSettings(
        steps=round(steps),
        batch_size=max(16, round(batch)),
        seed=seed,
        optimizer="muon",
        learning_rate=LEARNING_RATE,
        embedding_rate=EMBEDDING_RATE,
        weight_decay=DECAY,
        embedding_decay=EMBEDDING_DECAY,
    )
