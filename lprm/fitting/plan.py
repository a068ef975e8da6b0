"""The plan: every choice of algorithm that a fit makes, each with its reason. Nothing else makes such a choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from lprm.answers.step import PRIOR_ROWS
from lprm.errors import LprmError, counted
from lprm.fitting.effort import EFFORTS, Effort, Search
from lprm.fitting.options import FitOptions
from lprm.hub.record import Choice

CONTEXT, MEMBERS = "in-context model", "trained members"
OWN_CONTEXT = "your own in-context model"
OWN, RELATED = "members from the pretrained model", "members from the related table"
CORRECTED = "corrected related model"

MOST_CONTEXT_ROWS = 20_000  # whose solved process takes 1.5 GB
# The teacher's quantiles blur separate peaks, which a head that is trained by likelihood finds by itself on more rows.
MOST_TAUGHT_ROWS_BY_LIKELIHOOD = 2_000
FEWEST_TAUGHT_SECONDS = 5.0  # a shorter fit cannot pass the teacher's answers on
FEWEST_MEMBER_ROWS = 100  # members that are trained on fewer add nothing to the in-context model
# On more rows, two new members with the gated encoder are as accurate as four wider ones with the prototype encoder, in
# a third of the time or less. On few rows they overfit sooner.
MOST_PROTOTYPE_ROWS = 2_000
# On more rows, training the related model does as well as correcting its answers, whose cost grows with their cube.
MOST_CORRECTED_ROWS = 300
MOST_ROWS_FOR_SEVERAL = 300_000  # on more, one member and one backtest are enough
STEPS_BESIDE_BACKTEST = 0.7  # of the usual ones, on so many rows: a backtest doubles the cost of each step
# The learners also see the rows of a point mass at an end, if it has a smaller share than this: they then carry on
# where the other rows stop. Or if the columns explain more of its log loss than this, since networks find sharp rules.
# Or if the table has fewer rows than this: they cannot show such a rule, and leave too few to learn the rest from.
SMALL_MASS, WELL_EXPLAINED, FEWEST_ROWS_APART = 0.1, 0.35, 100
MOSTLY_ONES, MOSTLY_ZEROS = 0.6, 0.5  # of the positive counts, and of all. Such counts follow a count law.
# On so few rows, tuned processes would all see the same batches and come out alike. And a long tuning would overfit.
MOST_SMALL_ROWS, ROWS_PER_TUNING_STEP = 300, 13
FEWEST_TUNED_ROWS = 100  # on fewer, the settings that the network finds are better than tuned ones
# On small tables tuning helps where there is little noise, and hurts elsewhere. The mean of a tuned process and an
# untuned one beats either. A student would learn their mixture, which is wider, so its teacher has only one.
FEWEST_HEDGED_ROWS, ROWS_PER_HEDGED_STEP = 40, 7
# A student's far lessons, for each near one, are this many over the number of rows, within these bounds. The fewer the
# rows, the more often a new one lies beyond them.
FAR_LESSON_ROWS, FAR_LESSONS = 16, (0.04, 0.33)
# The most by which near lessons are widened, from so many rows on. On fewer, calibration errs on the wide side already.
MOST_STRETCH, FEWEST_STRETCHED_ROWS = 1.5, 100
N_FOLDS = 4  # beside the in-context model
ROWS_FOR_ALL_FOLDS = 1_000  # a larger table trains members on fewer folds, which hold out as many rows
MOST_HELD_OUT, MOST_HELD_OUT_IN_CONTEXT = 8_000, 2_000  # rows. The in-context model takes longer to answer.
CONTEXT_PRIOR_ROWS = 150  # the weight of the in-context model's own calibration, which pretraining set on many tables

Validation = Literal["given", "time", "group", "random"]
Start = Literal["nothing", "context", "niaque"]


class Mass(NamedTuple):
    """A value that many targets share."""

    value: float
    n_rows: int
    is_end: bool  # whether no target can lie beyond it
    stands_alone: bool  # whether a wide gap parts it from the other targets
    explained: float  # the share of the log loss, of whether a row lies on it, that the columns remove
    is_drawn: bool = False  # whether it is only where the draws of censored targets stop


@dataclass(frozen=True)
class Summary:
    """All that a plan needs to know about the table, and about the pretrained model."""

    n_rows: int  # for training
    n_columns: int
    n_copies: int = 0  # of the user's rows, which repeated another
    n_censored: int = 0
    validation: Validation = "random"
    masses: tuple[Mass, ...] = ()
    can_leave_out_masses: bool = True  # whether enough other rows are left
    n_ones: int | None = None  # if the target is a count that a Poisson's spread, or a wider one, may suit
    start: Start = "context"  # the kind of the pretrained model
    n_start_members: int = 1
    is_start_alone: bool = False  # whether no other learner may join it


@dataclass(frozen=True)
class Plan:
    learners: tuple[str, ...]  # keys of `learners.LEARNERS`
    n_folds: int  # the parts that the rows are dealt into
    n_validated: int  # how many of those are held out in turn, each by a member of its own
    n_backtests: int  # with a time column: the most origins, each with a member that only stops and calibrates
    most_held_out: int  # rows, over all folds
    has_student: bool  # or else the best learner is the model
    far_lessons: float  # that lie beyond the real rows, for each of the student's other lessons
    most_stretch: float  # of those others
    masses_apart: tuple[float, ...]  # the point masses whose rows the learners do not see
    has_count_law: bool
    member_encoder: str  # of members that start from nothing
    member_steps: float  # multiplies the steps that suit the table's size
    effort: Effort
    search: Search
    prior_rows: float  # the weight of the answers as they are, when the answer steps are fitted
    choices: tuple[Choice, ...]  # the same in words


def make_plan(
    options: FitOptions, table: Summary, learners: Sequence[str] = (CONTEXT, CORRECTED, RELATED, MEMBERS, OWN)
) -> Plan:
    """Choose among `learners`. One that is not named in this function joins every fit that has a student."""
    apart, has_count_law, target_choices = _plan_masses(table)
    n_rows, takes_steps = table.n_rows - sum(mass.n_rows for mass in apart), options.max_steps != 0
    effort = EFFORTS[options.effort]
    most_taught_rows = effort.most_taught_rows if options.head == "quantile" else MOST_TAUGHT_ROWS_BY_LIKELIHOOD
    no_context: str | None  # why that learner is left out, if it is
    no_members: str | None
    if options.keeps_rows or not takes_steps:
        _check_context_alone(options, replace(table, n_rows=n_rows))
        no_context, no_members = None, "the model keeps its rows" if options.keeps_rows else "max_steps is 0"
    else:
        no_context = _first(
            {
                "pretrained is None": table.start == "nothing",
                "the pretrained model is measured alone": table.is_start_alone and table.start == "niaque",
                f"there are over {most_taught_rows:,} rows to learn from": n_rows > most_taught_rows,
                "the table has no column to learn from": not table.n_columns,
                f"time_budget is under {FEWEST_TAUGHT_SECONDS:g} seconds": (
                    (options.time_budget or math.inf) < FEWEST_TAUGHT_SECONDS
                ),
            }
        )
        are_optional = not no_context
        no_members = _first(
            {
                f"under {FEWEST_MEMBER_ROWS} rows they add nothing": are_optional and n_rows < FEWEST_MEMBER_ROWS,
                f'effort is "{options.effort}"': are_optional and not effort.n_trained_folds,
            }
        )
    has_student = not no_context and not options.keeps_rows
    has_own = table.start == "niaque" and options.like is None and not no_members
    is_related = options.like is not None
    is_corrected = is_related and has_student and n_rows <= MOST_CORRECTED_ROWS and options.time_column is None
    used = {CONTEXT: not no_context, MEMBERS: not no_members, OWN: has_own}
    used |= {CORRECTED: is_corrected, RELATED: is_related and not is_corrected}
    chosen = tuple(name for name in learners if used.get(name, has_student))

    is_gated, is_large = n_rows > MOST_PROTOTYPE_ROWS, n_rows > MOST_ROWS_FOR_SEVERAL
    if no_context:
        usual = 1 if is_large else 2 if is_gated else 4
        n_related = table.n_start_members if options.like is not None else 1
        n_folds = n_validated = max(options.n_members or math.ceil(effort.members * usual), n_related)
    else:
        n_trained = min(effort.n_trained_folds, math.ceil(effort.n_trained_folds * ROWS_FOR_ALL_FOLDS / n_rows))
        n_folds, n_validated = N_FOLDS, N_FOLDS if no_members or options.like is not None else n_trained
    member_encoder = "gated" if is_gated else "prototype"
    far_lessons = min(max(FAR_LESSON_ROWS / table.n_rows, FAR_LESSONS[0]), FAR_LESSONS[1])
    share_of_steps = STEPS_BESIDE_BACKTEST if is_large and table.validation == "time" else 1.0

    choices = [
        _choice("Table", f"{counted(table.n_rows, 'training row')} and {counted(table.n_columns, 'column')}"),
        _choice("Effort", options.effort),
        *_row_choices(table),
        *target_choices,
        _choice("Held-out rows", *_VALIDATION[table.validation]),
        _choice("Learners", ", ".join(chosen)),
        *(_choice("Left out", name, why) for name, why in ((CONTEXT, no_context), (MEMBERS, no_members)) if why),
    ]
    if table.start == "niaque" and not has_own and not is_related:
        why = "they would only start trained members. With like, a table that it knows can help on any number of rows"
        choices.append(_choice("Pretrained model", "its weights are not used", why))
    if is_corrected:
        why = f"there are at most {MOST_CORRECTED_ROWS} rows to learn from"
        choices.append(_choice("Related table", "the answers of its model are corrected", why))
    if share_of_steps < 1:
        why = f"there are over {MOST_ROWS_FOR_SEVERAL:,} rows, and a backtest doubles the cost of each step"
        choices.append(_choice("Steps", f"{share_of_steps:.0%} of the usual number", why))
    if has_student:
        what = "a student" if takes_steps else "a quick student"
        choices.append(_choice("Model", what, "it can give the learners' answers without holding any rows"))
    elif options.keeps_rows:
        choices.append(_choice("Model", f"the {CONTEXT}, which holds the training rows"))
    elif table.start == "niaque":
        choices.append(_choice("Model", f"the {counted(n_folds, 'member')} of the best learner"))
    else:
        why = f"there are {'over' if is_gated else 'at most'} {MOST_PROTOTYPE_ROWS:,} rows to learn from"
        choices.append(_choice("Model", f"{counted(n_folds, 'member')} with the {member_encoder} encoder", why))
    return Plan(
        learners=chosen,
        n_folds=n_folds,
        n_validated=n_validated,
        n_backtests=1 if is_large else n_folds + 1,
        most_held_out=MOST_HELD_OUT_IN_CONTEXT if CONTEXT in chosen else MOST_HELD_OUT,
        has_student=has_student,
        far_lessons=far_lessons if options.time_column is None else 0.0,  # then the lessons go on past the history
        most_stretch=MOST_STRETCH if table.n_rows >= FEWEST_STRETCHED_ROWS else 1.0,
        masses_apart=tuple(mass.value for mass in apart),
        has_count_law=has_count_law,
        member_encoder=member_encoder,
        member_steps=1.0 if has_student else share_of_steps * effort.member_steps,
        effort=effort,
        search=_plan_search(effort, n_rows, has_student, len(chosen) > 1),
        prior_rows=PRIOR_ROWS if no_context else CONTEXT_PRIOR_ROWS,
        choices=tuple(choices),
    )


def _plan_search(effort: Effort, n_rows: int, has_student: bool, is_stacked: bool) -> Search:
    """Sparing the held-out rows costs about half a percent, so it is done only where they weigh the learners."""
    n_processes = min(effort.n_teaching_processes if has_student else effort.n_processes, effort.solved_rows // n_rows)
    if n_rows <= MOST_SMALL_ROWS:
        if n_rows >= FEWEST_HEDGED_ROWS and n_processes > 1 and not has_student:
            return Search((n_rows // ROWS_PER_HEDGED_STEP, 0))
        return Search((n_rows // ROWS_PER_TUNING_STEP if n_rows >= FEWEST_TUNED_ROWS else 0,))
    return Search((effort.tuning_steps,) * max(1, n_processes), spares_held_out=is_stacked and n_processes > 1)


def _row_choices(table: Summary) -> list[Choice]:
    choices = []
    if table.n_copies:
        what = "exact ones become one weighted row, and others share a fold"
        choices.append(_choice("Copies", what, f"the table has {counted(table.n_copies, 'repeated row')}"))
    if table.n_censored:
        why = f"{table.n_censored / table.n_rows:.1%} of the targets are only bounds"
        choices.append(_choice("Censoring", "each such row gets a draw from beyond its bound", why))
    return choices


def _plan_masses(table: Summary) -> tuple[list[Mass], bool, list[Choice]]:
    """The masses whose rows the learners do not see, and whether the target follows a count law."""
    n_zeros = sum(mass.n_rows for mass in table.masses if mass.value == 0)
    if (
        table.n_ones
        and n_zeros >= MOSTLY_ZEROS * table.n_rows
        and table.n_ones >= MOSTLY_ONES * (table.n_rows - n_zeros)
    ):
        return (
            [],
            True,
            [_choice("Target", "a negative binomial law with a rate for each row", "most counts are 0 or 1")],
        )
    apart, choices = [], []
    for mass in table.masses:
        share = mass.n_rows / table.n_rows
        helps = share < SMALL_MASS or mass.explained > WELL_EXPLAINED or table.n_rows < FEWEST_ROWS_APART
        is_learned = mass.is_end and not mass.stands_alone and helps
        is_apart = not is_learned and table.can_leave_out_masses
        apart += [mass] * is_apart
        what = f"{mass.value:.15g} has a probability of its own" + ", and the learners see only other rows" * is_apart
        why = "lie far beyond the data, and it stands for them" if mass.is_drawn else "are exactly that"
        choices.append(_choice("Target", what, f"{share:.1%} of the targets {why}"))
    return apart, False, choices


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
