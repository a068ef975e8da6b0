"""From the user's table and options to the rows that a fit learns from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import poisson

from lprm.errors import LprmError, warn
from lprm.fitting import masses
from lprm.fitting.inheritance import inherit_bounds, inherit_options, remembered_options
from lprm.fitting.inputs import FitInputs
from lprm.fitting.monotone import directions
from lprm.fitting.options import FitOptions, check_bounds
from lprm.fitting.plan import Plan, Summary, Validation
from lprm.fitting.start import Start
from lprm.forecasting.panels.preparation import with_panel
from lprm.forecasting.preparation import with_timeline
from lprm.tables import summary
from lprm.tables.dataset import TableOptions
from lprm.tables.schema import Target
from lprm.tables.training_data import TrainingData


class Prepared(NamedTuple):
    options: FitOptions  # with those that were inherited
    data: TrainingData
    directions: dict[str, int]  # of the monotone columns
    like_report: dict[str, list[str]] | None  # how the columns compare with those of the related table, if any


def prepare(inputs: FitInputs, options: FitOptions, start: Start, inherited: Mapping[str, Any]) -> Prepared:
    """Options that are None are `inherited`, or else taken from the related table, where they suit the inputs."""
    related = start.related_table(options.like)
    inherited = {**(remembered_options(start.niaque, related) if start.niaque and related else {}), **inherited}
    options = inherit_options(options, inherited, inputs)

    if options.series_column is not None and options.time_column is None:
        raise LprmError("series_column needs time_column too (--time-column), which tells the order of a series' rows.")

    monotone = directions.stated_directions(options.monotone, list(inputs.features.columns))
    stated = TableOptions(
        options.table_name,
        options.kinds,
        check_bounds(options.bounds),
        options.group_column,
        options.time_column,
        related,
        options.target_kind,
        options.exposure_column,
        constrained=list(monotone),
        series_column=options.series_column,
    )
    data = inputs.parse(stated, options.seed)
    if options.bounds is None and "bounds" in inherited:
        data = inherit_bounds(data, inherited["bounds"])
    monotone = directions.checked_directions(monotone, data.table)
    if options.monotone is None and "monotone" in inherited and options.series_column is None:
        monotone = directions.inherited_directions(inherited["monotone"], data.table)

    if options.series_column is not None:
        data = with_panel(data)

    like_report = summary.compare(data.table, related) if related else None
    if like_report and not like_report["matched"]:
        warn(f'No column has the name of one in "{options.like}", so nothing of that table can be kept.')
    return Prepared(options, data.without_copies() if options.keeps_rows else data, monotone, like_report)


def summarise(data: TrainingData, start: Start) -> Summary:
    targets = data.targets[~data.is_validation]
    validation: Validation = "time" if data.times is not None else "random" if data.groups is None else "group"
    return Summary(
        n_rows=len(targets),
        n_columns=len(data.table.columns),
        n_copies=data.n_copies,
        n_censored=int(np.count_nonzero(data.censoring.sides[~data.is_validation])) if data.censoring else 0,
        validation="given" if data.is_validation.any() else validation,
        masses=masses.describe_masses(data),
        can_leave_out_masses=masses.can_leave_out_masses(data),
        n_ones=_n_ones(np.abs(targets), data.table.target),
        start=start.kind,
        n_start_members=start.niaque.model.config.n_members if start.niaque else 1,
        is_start_alone=start.is_alone,
    )


def as_planned(data: TrainingData, plan: Plan, start: Start, options: FitOptions) -> TrainingData:
    related = start.related_table(options.like)
    return with_timeline(masses.with_planned_masses(data, plan, related.target.label_map().power if related else None))


def _n_ones(counts: np.ndarray, target: Target) -> int | None:
    """None unless they are counts with no ceiling, and with about as many above 1 as a Poisson has, or more.

    With an exposure the mean must grow without end, which only a count law can do.
    """
    if target.kind != "count" or np.isfinite(np.ptp(target.ends())):
        return None
    expected = len(counts) * poisson.sf(1, counts.mean())
    is_narrow = (counts > 1).sum() < expected - 3 * np.sqrt(expected) and target.exposure is None
    return None if is_narrow else int((counts == 1).sum())
