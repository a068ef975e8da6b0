"""What each value of the parameter `effort` buys."""

from typing import NamedTuple


class Effort(NamedTuple):
    search_rows: int  # that the in-context model's settings are fitted to
    n_trained_folds: int  # beside the in-context model, members are trained on so many of the folds
    members: float  # without it, this multiplies the number of members
    teaching: float  # multiplies the student's steps and its lessons


EFFORTS = {
    "quick": Effort(search_rows=400, n_trained_folds=0, members=0.5, teaching=0.6),
    "normal": Effort(search_rows=1_000, n_trained_folds=2, members=1, teaching=1),
    "high": Effort(search_rows=2_000, n_trained_folds=4, members=2, teaching=4),
}
