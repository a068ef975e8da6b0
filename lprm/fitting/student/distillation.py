"""Training a NIAQUE network to give a teacher's distributions."""

import time
from dataclasses import dataclass

import numpy as np
import torch

from lprm import devices
from lprm.distributions.grid import INNER, interpolate
from lprm.distributions.pinball import pinball
from lprm.fitting.clock import Clock
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.tokenizer import Tokenizer
from lprm.tables.tokens import ABSENT, VARIABLE, Tokens
from lprm.training.engine import single_process
from lprm.training.loop import train
from lprm.training.niaque.objective import NiaqueObjective
from lprm.training.objective import MicroBatches
from lprm.training.recipe import TrainSettings

LEVELS_PER_ROW = 4
TAIL_SHARE = 0.2  # of the levels, which are drawn evenly in probit(level), so that the tails are learned too
INCOMPLETE_SHARE = 0.05  # of the rows, which lose some of their cells
USUAL_COLUMNS = 48  # in a wider table, fewer rows lose any: each loses so many that its answer would drown the others
_LEVELS = torch.special.ndtr(torch.tensor(INNER))
_MASSES = torch.cat([torch.zeros(1), (_LEVELS[1:] + _LEVELS[:-1]) / 2, torch.ones(1)]).diff().float()


class DistillationObjective(NiaqueObjective):
    """The head's own loss, in expectation over targets drawn from the teacher.

    A student that lacks a cell which the teacher saw therefore learns the mixture of the teacher's answers over what
    that cell might be. Matching the quantiles directly would give their mean, which is far too narrow.
    """

    def forward(self, **inputs: torch.Tensor) -> torch.Tensor:
        teacher, z = inputs.pop("teacher"), inputs.pop("z")  # (rows, grid levels) and (rows, LEVELS_PER_ROW)
        head, features = self.model.members[0].head, self.model.embed(**inputs)
        if self.model.head_type.likelihood:
            draws = interpolate(z, z.new_tensor(INNER)[None], teacher).flatten()
            resolution = self.model.resolution_of(inputs["table_ids"][:1])
            return head.loss(features.repeat_interleave(z.shape[1], dim=0), draws, None, resolution).mean()
        return _expected_pinball(head(features, z), torch.special.ndtr(z), teacher).mean()


def excess_loss(student: np.ndarray, teacher: np.ndarray) -> float:
    """The share by which the student's CRPS exceeds the teacher's, if targets follow the teacher.

    Both are quantiles at `grid.INNER`, (rows, levels).
    """
    loss, least = (
        float((_expected_pinball(torch.from_numpy(own), _LEVELS, torch.from_numpy(teacher)) * _MASSES).sum())
        for own in (student, teacher)
    )
    return (loss - least) / max(least, 1e-30)


def _expected_pinball(quantiles: torch.Tensor, levels: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
    """Of each of the `quantiles`, (rows, levels), over the teacher's distribution for its row."""
    losses = pinball(teacher[:, None] - quantiles[..., None], levels[..., None]).float()
    return (losses * _MASSES.to(losses.device)).sum(dim=2)


@dataclass(frozen=True)
class Lessons:
    """Rows with the teacher's answers for them."""

    words: np.ndarray  # (rows, variables, 4), their tokens
    quantiles: torch.Tensor  # (rows, levels), at `grid.INNER`, in the units of the labels
    columns: np.ndarray  # (variables,), the column of each
    may_be_hidden: np.ndarray  # (columns,). Where real cells go missing, the teacher says what that means.
    table_id: int

    @classmethod
    def of(cls, cells: np.ndarray, quantiles: np.ndarray, tokenizer: Tokenizer) -> "Lessons":
        words, complete = tokenizer.unpacked(cells, None, None).words, np.isnan(cells).mean(axis=0) < 0.02
        return cls(words, torch.from_numpy(quantiles).float(), tokenizer.columns, complete, tokenizer.table_id)


@dataclass(frozen=True)
class LessonStream:
    lessons: Lessons
    settings: TrainSettings
    tail_share: float

    def micro_batches(self, step: int, count: int, fixed_shapes: bool) -> MicroBatches:
        lessons, n_rows = self.lessons, self.settings.batch_size
        random = np.random.default_rng([self.settings.seed, step])
        rows = random.integers(len(lessons.words), size=n_rows)
        words = lessons.words[rows]
        words[..., VARIABLE][self._hidden_cells(random)[:, lessons.columns]] = ABSENT
        unused, table_ids = np.zeros(n_rows, np.float32), np.full(n_rows, lessons.table_id, np.int32)
        tokens = Tokens(words.reshape(-1, 4), np.full(n_rows, words.shape[1]), table_ids, unused, unused).present()
        levels = torch.from_numpy(
            (np.arange(LEVELS_PER_ROW) + random.random((n_rows, LEVELS_PER_ROW))) / LEVELS_PER_ROW
        )
        in_tails = torch.from_numpy(random.random((n_rows, 1)) < self.tail_share)
        z = torch.where(in_tails, INNER[-1] * (2 * levels - 1), torch.special.ndtri(levels).clamp(-4, 4))
        return [(tokens.tensors() | {"teacher": lessons.quantiles[rows], "z": z.float()}, 1.0)]

    def _hidden_cells(self, random: np.random.Generator) -> np.ndarray:
        """Most incomplete rows lose one or two cells, and a few lose nearly all."""
        shape = self.settings.batch_size, len(self.lessons.may_be_hidden)
        chances = np.maximum(random.random((shape[0], 1)) ** 4, 1.2 / max(shape[1], 1))
        incomplete = random.random((shape[0], 1)) < INCOMPLETE_SHARE * min(1.0, (USUAL_COLUMNS / max(shape[1], 1)) ** 2)
        return (random.random(shape) < chances) & incomplete & self.lessons.may_be_hidden


def distil(student: NiaqueModel, lessons: Lessons, settings: TrainSettings, device: torch.device, clock: Clock) -> None:
    """Train a model of one member in place. To meet the deadline, `settings.steps` is lowered in place."""
    stream = LessonStream(lessons, settings, 0.0 if student.head_type.likelihood else TAIL_SHARE)
    planned, precision = settings.steps, devices.pick_precision("auto", device)
    with single_process(DistillationObjective(student), settings, device, precision) as engine:
        began = time.monotonic()
        for step in train(engine, stream):
            settings.steps = int(min(planned, step.number + clock.steps_left(step.number, began)))
            clock.progress(step.number / settings.steps, "teaching the student")
            if step.number >= settings.steps:
                step.new_losses()  # raises if a loss was not finite
                break
