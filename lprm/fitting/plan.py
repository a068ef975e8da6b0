"""The plan: every choice of algorithm that a fit makes, each with its reason. Nothing else makes such a choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lprm.answers.step import PRIOR_ROWS
from lprm.errors import LprmError, counted
from lprm.fitting.options import FitOptions
from lprm.hub.record import Choice

CONTEXT, MEMBERS, RELATED = "in-context model", "trained members", "members from the related table"

MOST_CONTEXT_ROWS = 20_000  # whose solved process takes 1 GB
MOST_TAUGHT_ROWS = 2_000  # on more, members that train on the table itself are as good, and labelling rows is slow
FEWEST_TAUGHT_SECONDS = 5.0  # a shorter fit cannot pass the teacher's answers on
FEWEST_MEMBER_ROWS = 100  # members that are trained on fewer add nothing to the in-context model
# On more rows, two new members with the gated encoder are as accurate as four wider ones with the prototype encoder, in
# a third of the time or less. On few rows they overfit sooner.
MOST_PROTOTYPE_ROWS = 2_000
# On more columns, a student has to add up many small effects precisely. That takes full batches, for which only the
# gated encoder's tokens are cheap enough.
MOST_PROTOTYPE_COLUMNS = 48
FEWEST_OF_EACH_PART, LEAST_SHARE_OF_EACH_PART = 20, 0.03  # zeros, and positive targets. With fewer, one part does.
N_FOLDS, N_TRAINED_FOLDS = 4, 2  # beside the in-context model, members are trained on the first few folds
MOST_HELD_OUT, MOST_HELD_OUT_IN_CONTEXT = 8_000, 2_000  # rows. The in-context model takes longer to answer.
CONTEXT_PRIOR_ROWS = 150  # the weight of the in-context model's own calibration, which pretraining set on many tables

Validation = Literal["given", "time", "group", "random"]
Start = Literal["nothing", "context", "niaque"]


@dataclass(frozen=True)
class Summary:
    """All that a plan needs to know about the table, and about the pretrained model."""

    n_rows: int  # for training
    n_columns: int
    validation: Validation = "random"
    n_zeros: int = 0  # among the targets, if they are counts or amounts of several sizes
    start: Start = "context"  # the kind of the pretrained model
    n_start_members: int = 1


@dataclass(frozen=True)
class Plan:
    learners: tuple[str, ...]  # keys of `learners.LEARNERS`
    n_folds: int  # the parts that the rows are dealt into
    n_validated: int  # how many of those are held out in turn, each by a member of its own
    most_held_out: int  # rows, over all folds
    has_student: bool  # or else the best learner is the model
    has_two_parts: bool  # whether the in-context model learns the chance of zero apart from the size
    member_encoder: str  # of members that start from nothing
    student_encoder: str
    prior_rows: float  # the weight of the answers as they are, when the answer steps are fitted
    choices: tuple[Choice, ...]  # the same in words


def make_plan(options: FitOptions, table: Summary, learners: Sequence[str] = (CONTEXT, MEMBERS, RELATED)) -> Plan:
    """Choose among `learners`. One that is not named in this file joins every fit that has a student."""
    n_rows, takes_steps = table.n_rows, options.max_steps != 0
    no_context: str | None  # why that learner is left out, if it is
    no_members: str | None
    if options.keeps_rows or not takes_steps:
        _check_context_alone(options, table)
        no_context, no_members = None, "the model keeps its rows" if options.keeps_rows else "max_steps is 0"
    else:
        no_context = _first(
            {
                "pretrained is None": table.start == "nothing",
                "pretrained is a NIAQUE model": table.start == "niaque",
                f"the table has over {MOST_TAUGHT_ROWS:,} training rows": n_rows > MOST_TAUGHT_ROWS,
                "the table has no column to learn from": not table.n_columns,
                "time_column is set": table.validation == "time",
                f"time_budget is under {FEWEST_TAUGHT_SECONDS:g} seconds": (
                    (options.time_budget or math.inf) < FEWEST_TAUGHT_SECONDS
                ),
            }
        )
        is_small = not no_context and n_rows < FEWEST_MEMBER_ROWS
        no_members = f"under {FEWEST_MEMBER_ROWS} rows they add nothing" if is_small else None
    has_student = not no_context and not options.keeps_rows
    used = {CONTEXT: not no_context, MEMBERS: not no_members, RELATED: options.like is not None}
    chosen = tuple(name for name in learners if used.get(name, has_student))

    is_gated = table.start != "niaque" and n_rows > MOST_PROTOTYPE_ROWS
    if no_context:
        usual = 1 if n_rows > 300_000 else 2 if is_gated or n_rows > 50_000 else 4
        n_folds = n_validated = max(options.n_members or usual, table.n_start_members)
    else:
        n_folds, n_validated = N_FOLDS, N_FOLDS if no_members else N_TRAINED_FOLDS
    rarer = min(table.n_zeros, n_rows - table.n_zeros)
    has_two_parts = has_student and rarer >= max(FEWEST_OF_EACH_PART, LEAST_SHARE_OF_EACH_PART * n_rows)
    member_encoder = "gated" if is_gated else "prototype"
    student_encoder = "gated" if table.n_columns > MOST_PROTOTYPE_COLUMNS else "prototype"

    choices = [
        _choice("Table", f"{counted(n_rows, 'training row')} and {counted(table.n_columns, 'column')}"),
        _choice("Held-out rows", *_VALIDATION[table.validation]),
        _choice("Learners", ", ".join(chosen)),
        *(_choice("Left out", name, why) for name, why in ((CONTEXT, no_context), (MEMBERS, no_members)) if why),
    ]
    if has_two_parts:
        why = f"{table.n_zeros / n_rows:.0%} of the targets are 0"
        choices.append(_choice("Target", "the chance of zero is learned apart from the size", why))
    if has_student:
        what = f"a {'' if takes_steps else 'quick '}student with the {student_encoder} encoder"
        choices.append(_choice("Model", what, "it can give the learners' answers without holding any rows"))
    elif options.keeps_rows:
        choices.append(_choice("Model", f"the {CONTEXT}, which holds the training rows"))
    elif table.start == "niaque":
        choices.append(_choice("Model", f"{counted(n_folds, 'member')} with the shape of the pretrained model"))
    else:
        why = f"the table has {'over' if is_gated else 'at most'} {MOST_PROTOTYPE_ROWS:,} training rows"
        choices.append(_choice("Model", f"{counted(n_folds, 'member')} with the {member_encoder} encoder", why))
    return Plan(
        learners=chosen,
        n_folds=n_folds,
        n_validated=n_validated,
        most_held_out=MOST_HELD_OUT_IN_CONTEXT if CONTEXT in chosen else MOST_HELD_OUT,
        has_student=has_student,
        has_two_parts=has_two_parts,
        member_encoder=member_encoder,
        student_encoder=student_encoder,
        prior_rows=PRIOR_ROWS if no_context else CONTEXT_PRIOR_ROWS,
        choices=tuple(choices),
    )


_VALIDATION: dict[Validation, tuple[str, str]] = {
    "given": ("the validation rows", "they were given"),
    "time": ("the later rows of backtests", "time_column is set"),
    "group": ("whole groups", "group_column is set"),
    "random": ("random folds", "no validation rows, groups or times were given"),
}


def _check_context_alone(options: FitOptions, table: Summary) -> None:
    """Refuse a fit that must do with the in-context model alone, and cannot."""
    if table.n_rows > MOST_CONTEXT_ROWS:
        cure = (
            "Use NiaqueRegressor, which is the more accurate on so many"
            if options.keeps_rows
            else "Leave out max_steps=0"
        )
        raise LprmError(
            f"The in-context model holds at most {MOST_CONTEXT_ROWS:,} training rows, and got {table.n_rows:,}. "
            f"{cure}, or take a sample."
        )
    obstacles = {"pretrained=None (--scratch)": table.start == "nothing", "like (--like)": options.like is not None}
    if obstacle := _first(obstacles):
        raise LprmError(
            f"max_steps=0 (--max-steps 0) takes no training step, and {obstacle} needs some. Leave one out."
        )


def _first(reasons: dict[str, bool]) -> str | None:
    return next((reason for reason, holds in reasons.items() if holds), None)


def _choice(topic: str, choice: str, reason: str = "") -> Choice:
    return Choice(topic=topic, choice=choice, reason=reason)
