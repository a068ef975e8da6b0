"""The defaults of fine-tuning, by the size of the table.

They were chosen on tables of the demo corpus and of LPRM-101 whose role is `pretrain`, never on held-out ones.
"""

from dataclasses import dataclass

import numpy as np

from lprm.corpus.sampling.augmentation import Noise
from lprm.training.recipe import TrainSettings

# Between these sizes, the other lines are interpolated on a log scale.
_ROWS = (30, 300, 1_000, 5_000, 20_000, 100_000, 1_000_000, 10_000_000)
_BATCH = (32, 64, 96, 192, 256, 512, 1024, 1024)
_STEPS = (80, 160, 230, 500, 850, 2_000, 8_000, 30_000)
_RATE = (0.02, 0.02, 0.02, 0.012, 0.01, 0.01, 0.007, 0.005)
_BOOST = (4.0, 1.5, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0)  # of the rate, for new variables under the quantile head
_DECAY = (0.01, 0.01, 0.02, 0.1, 0.1, 0.1, 0.05, 0.02)
_KNOT_SCALE = (0.1, 0.15, 0.2, 0.4, 0.5, 0.5, 0.5, 0.5)
_DROPOUT = (0.03, 0.03, 0.03, 0.02, 0.02, 0.02, 0.02, 0.02)
_SINGLE_FEATURE_ROWS = (0.02, 0.02, 0.02, 0.01, 0.005, 0.005, 0.005, 0.005)
_EMBEDDING_RATE = 2.0  # times the rate, from 0.01 down. Above that the embeddings stay at 0.02.
_USUAL_COLUMNS = 14  # a wider table gets smaller batches, so that it takes no longer

LIKE_RATE = 0.1  # the share of the rate at which the variables of a related table are adapted, rather than learned


@dataclass(frozen=True)
class Budget:
    settings: TrainSettings
    noise: Noise
    knot_scale: float
    n_members: int
    boost: float

    def boosted(self) -> TrainSettings:
        """The embeddings' rate grows as the root of the trunk's."""
        rate, share = self.settings.learning_rate * self.boost, self.settings.embedding_rate / self.boost**0.5
        return self.settings.model_copy(update={"learning_rate": rate, "embedding_rate": share})


def default_budget(n_rows: int, n_columns: int, seed: int) -> Budget:
    def at(line: tuple[float, ...]) -> float:
        return float(np.exp(np.interp(np.log(n_rows), np.log(_ROWS), np.log(line))))

    narrowing = min(1.0, (_USUAL_COLUMNS + 6) / (n_columns + 6))  # the decoder costs about as much as six tokens
    settings = TrainSettings(
        steps=round(at(_STEPS)),
        batch_size=max(16, round(at(_BATCH) * narrowing)),
        seed=seed,
        optimizer="muon",
        learning_rate=at(_RATE),
        embedding_rate=min(_EMBEDDING_RATE, 0.02 / at(_RATE)),
        weight_decay=at(_DECAY),
    )
    noise = Noise(4, at(_DROPOUT), at(_SINGLE_FEATURE_ROWS))
    return Budget(
        settings, noise, at(_KNOT_SCALE), 4 if n_rows <= 50_000 else 2 if n_rows <= 300_000 else 1, at(_BOOST)
    )
