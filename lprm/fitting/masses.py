"""What a plan needs to know about a target's point masses, and the rows that are left for the learners."""

from dataclasses import replace

import numpy as np

from lprm.answers.masses.chances import Events
from lprm.corpus.blocks import Rows
from lprm.fitting.plan import Mass, Plan
from lprm.tables.target_kinds import fit_labels
from lprm.tables.targets import fit_target
from lprm.tables.training_data import TrainingData

TRIAL_ROWS = 2_000  # that show how well the columns tell which rows lie on a mass
UNSEEN_EXPOSURE = 1e9  # as a base, in typical exposures. A label is then that of the count alone.
WIDE_GAP = 3.0  # between a mass and the nearest other target, in standard deviations of the other targets


def describe_masses(data: TrainingData) -> tuple[Mass, ...]:
    target, training = data.table.target, ~data.is_validation
    rows = Rows(data.cells, data.targets, data.weights).take(np.flatnonzero(training))
    others = rows.targets[~np.isin(rows.targets, target.masses)]
    return tuple(
        Mass(
            value,
            n_rows=int((rows.targets == value).sum()),
            is_end=value in target.ends(),
            stands_alone=len(others) > 1 and value != 0 and np.abs(others - value).min() > WIDE_GAP * others.std(),
            explained=Events.of(data.table, rows, value).thinned(TRIAL_ROWS).explained(),
            is_drawn=data.censoring is not None and value not in data.censoring.recorded,
        )
        for value in target.masses
    )


def can_leave_out_masses(data: TrainingData) -> bool:
    """Whether the other training rows are enough to be split for validation."""
    others = ~data.is_validation & ~np.isin(data.targets, data.table.target.masses)
    keys = (np.arange(len(others)), data.units(), data.times)
    return all(len(np.unique(own[others])) > 1 for own in keys if own is not None)


def with_planned_masses(data: TrainingData, plan: Plan, power: float | None) -> TrainingData:
    """The target's labels are made to suit the rows that the learners will see. `power` is that of a related table."""
    table, target = data.table, data.table.target
    masses = sorted(target.masses, key=lambda value: value not in plan.masses_apart)
    target = target.model_copy(
        update={"masses": masses, "apart": list(plan.masses_apart), "has_count_law": plan.has_count_law}
    )
    if plan.has_count_law and target.labels and target.exposure is not None:
        counts, typical = np.abs(data.targets[~data.is_validation]), target.labels.typical_exposure
        labels = fit_labels(counts, "count", np.full(len(counts), typical), power, UNSEEN_EXPOSURE * typical)
        target = target.model_copy(update={"labels": labels})
    if plan.masses_apart:
        learned = ~data.is_validation & ~np.isin(data.targets, plan.masses_apart)
        changes = fit_target("", data.targets[learned]).model_dump(include={"center", "scale"})
        if target.labels and target.kind:
            exposure = None if target.exposure is None else np.asarray(table.exposure_of(data.cells))[learned]
            labels = fit_labels(target.sign * data.targets[learned], target.kind, exposure, power)
            changes = {"labels": labels.model_copy(update={"typical_exposure": target.labels.typical_exposure})}
        target = target.model_copy(update=changes)
    return replace(data, table=table.model_copy(update={"target": target}))
