"""What each value of the parameter `effort` buys."""

from typing import NamedTuple


class Search(NamedTuple):
    """How the in-context model finds its settings."""

    tuning_steps: tuple[int, ...]  # of each process
    spares_held_out: bool = False  # whether each process is tuned without the held-out rows that it answers


class Effort(NamedTuple):
    n_processes: int  # the most that the in-context model averages
    n_teaching_processes: int  # the same, if it only teaches a student
    solved_rows: int  # the most rows in all of them together, which bounds time and memory
    tuning_steps: int  # of each
    most_taught_rows: int  # on more, members that train on the table itself gain more in the same time
    n_trained_folds: int  # beside the in-context model, members are trained on so many of the folds
    members: float  # without it, this multiplies the number of members. More would each train on fewer rows.
    member_steps: int  # and this their steps
    first_round: float  # the size of the student's first round, which multiplies its usual steps and lessons
    most_second_round: float  # the same for its second, which it takes as far as it is behind its teacher


EFFORTS = {
    "quick": Effort(
        n_processes=1,
        n_teaching_processes=1,
        solved_rows=0,
        tuning_steps=25,
        most_taught_rows=2_000,
        n_trained_folds=0,
        members=0.5,
        member_steps=1,
        first_round=0.55,
        most_second_round=0,
    ),
    "normal": Effort(
        n_processes=3,
        n_teaching_processes=2,
        solved_rows=7_200,
        tuning_steps=50,
        most_taught_rows=3_500,
        n_trained_folds=2,
        members=1,
        member_steps=1,
        first_round=0.5,
        most_second_round=2.5,
    ),
    "high": Effort(
        n_processes=6,
        n_teaching_processes=4,
        solved_rows=20_000,
        tuning_steps=80,
        most_taught_rows=10_000,
        n_trained_folds=4,
        members=1,
        member_steps=3,
        first_round=1,
        most_second_round=5,
    ),
}
