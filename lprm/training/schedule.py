"""The learning rate of each step."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lprm.training.recipe import TrainSettings

RAMP_SHARE = 0.1  # of the steps that are left after an extension, over which the rate climbs to the new schedule
MOST_GROWTH = 1.25  # of the rate, from one of those steps to the next
_LONGEST_GROWTH = 1_000  # steps, after which that limit no longer binds, and before its power overflows


class Extension(NamedTuple):
    """A run was resumed with a greater `train.steps`."""

    step: int  # the last one that it had taken
    steps_before: int


def learning_rate(settings: TrainSettings, step: int, extensions: Sequence[Extension] = ()) -> float:
    """The rate of a step, counted from 1.

    A longer schedule has a higher rate at the same step, and thousands of times higher where the shorter one ended.
    So after an extension the rate warms up again, from where it was.
    """
    if not extensions:
        return _scheduled(settings, step)
    *earlier, last = extensions
    before = learning_rate(settings.model_copy(update={"steps": last.steps_before}), min(step, last.step), earlier)
    if (since := step - last.step) <= 0:
        return before
    wanted = _scheduled(settings, step)
    ramp = before + max(0.0, wanted - before) * since / (RAMP_SHARE * (settings.steps - last.step))
    return min(wanted, ramp, before * MOST_GROWTH ** min(since, _LONGEST_GROWTH))


def _scheduled(settings: TrainSettings, step: int) -> float:
    warmup = int(settings.warmup * settings.steps)
    done = (step - 1 - warmup) / (settings.steps - warmup)
    if step <= warmup:
        factor = step / warmup
    elif settings.schedule == "linear":
        factor = 1 - done
    elif settings.schedule == "cosine":
        factor = (1 + math.cos(math.pi * done)) / 2
    else:
        factor = 0.1 ** sum(step > milestone for milestone in settings.milestones)
    return settings.learning_rate * factor
