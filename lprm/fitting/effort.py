"""What each value of the parameter `effort` buys."""

from typing import NamedTuple


class Effort(NamedTuple):
    search_rows: int  # that the in-context model's settings are fitted to
    n_trained_folds: int  # beside the in-context model, members are trained on so many of the folds
    members: float  # without it, this multiplies the number of members. More would each train on fewer rows.
    member_steps: int  # and this their steps
    teaching: float  # multiplies the student's steps and its lessons

    def rows_searched(self, n_rows: int) -> int:
        """On a large table the solve takes most of the time, so a short search would save none."""
        return max(self.search_rows, min(n_rows // 4, EFFORTS["normal"].search_rows))


EFFORTS = {
    "quick": Effort(search_rows=400, n_trained_folds=0, members=0.5, member_steps=1, teaching=0.6),
    "normal": Effort(search_rows=1_000, n_trained_folds=2, members=1, member_steps=1, teaching=1),
    "high": Effort(search_rows=2_000, n_trained_folds=4, members=1, member_steps=3, teaching=4),
}
