"""The plan, which needs no rows and no model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lprm import LprmError, NiaqueContextRegressor, NiaqueRegressor
from lprm.fitting.options import FitOptions
from lprm.fitting.plan import CONTEXT, CORRECTED, MEMBERS, OWN, RELATED, Mass, Summary, make_plan
from tests.helpers import houses


@pytest.mark.parametrize(
    ("options", "table", "learners", "reason"),
    [
        ({}, {}, {CONTEXT, MEMBERS}, ""),
        ({}, {"n_rows": 99}, {CONTEXT}, "under 100 rows"),
        ({}, {"n_rows": 3_501}, {MEMBERS}, "over 3,500 rows"),
        ({"head": "mixture"}, {"n_rows": 2_001}, {MEMBERS}, "over 2,000 rows"),
        ({"effort": "high"}, {"n_rows": 3_501}, {CONTEXT, MEMBERS}, ""),
        ({}, {"validation": "time"}, {CONTEXT, MEMBERS}, ""),
        ({"time_budget": 1}, {}, {MEMBERS}, "time_budget"),
        ({"like": "t"}, {"start": "niaque"}, {CONTEXT, MEMBERS, RELATED}, ""),
        ({"like": "t"}, {"start": "niaque", "n_rows": 50}, {CONTEXT, CORRECTED}, "under 100 rows"),
        ({"like": "t", "time_column": "day"}, {"start": "niaque", "n_rows": 50}, {CONTEXT, RELATED}, "under 100 rows"),
        ({}, {"start": "niaque"}, {CONTEXT, MEMBERS, OWN}, ""),
        ({}, {"start": "niaque", "n_rows": 5_000}, {MEMBERS, OWN}, "over 3,500 rows"),
        ({"max_steps": 0}, {"n_rows": 5_000}, {CONTEXT}, "max_steps is 0"),
        ({"keeps_rows": True}, {}, {CONTEXT}, "keeps its rows"),
        ({"effort": "quick"}, {}, {CONTEXT}, 'effort is "quick"'),
        ({"effort": "quick"}, {"n_rows": 5_000}, {MEMBERS}, "over 2,000 rows"),
    ],
)
def test_it_names_its_learners_and_why_one_is_left_out(options, table, learners, reason):
    plan = make_plan(FitOptions(**options), Summary(**{"n_rows": 500, "n_columns": 5} | table))
    left_out = [line.reason for line in plan.choices if line.topic == "Left out"]
    assert set(plan.learners) == learners and len(left_out) == bool(reason) and reason in "".join(left_out)


@pytest.mark.parametrize(("n_rows", "like", "is_unused"), [(50, None, True), (50, "t", False), (500, None, False)])
def test_it_says_when_the_users_own_weights_go_unused(n_rows, like, is_unused):
    plan = make_plan(FitOptions(like=like), Summary(n_rows, 5, start="niaque"))
    assert (
        any("its weights are not used" in str(line) and "With like" in str(line) for line in plan.choices) == is_unused
    )


@given(st.integers(2, 10**6), st.integers(0, 2_000), st.integers(1, 10**4))
def test_the_number_of_steps_chooses_no_algorithm(n_rows, n_columns, max_steps):
    table = Summary(n_rows, n_columns)
    assert make_plan(FitOptions(max_steps=max_steps), table) == make_plan(FitOptions(), table)


def test_a_time_column_does_not_double_the_training_of_a_large_table():
    plain, timed = (make_plan(FitOptions(), Summary(10**6, 5, validation=own)) for own in ("random", "time"))
    steps = (timed.n_folds + timed.n_backtests) * timed.member_steps
    assert 1 < steps / (plain.n_folds * plain.member_steps) < 1.5


@pytest.mark.parametrize("options", [{"max_steps": 0}, {"keeps_rows": True}])
def test_too_many_rows_for_the_in_context_model_are_refused(options):
    with pytest.raises(LprmError, match="at most 20,000 training rows, and got 20,001"):
        make_plan(FitOptions(**options), Summary(20_001, 5))


def test_it_is_printed_and_stored(fitted, saved):
    lines = str(fitted.plan_).splitlines()
    assert "Left out: in-context model, because pretrained is None." in lines
    assert lines[-1].startswith("Answer steps: calibration")
    assert len(json.loads((saved / "training.json").read_text())["plan"]) == len(lines)
    assert NiaqueRegressor.from_pretrained(saved).plan_ == fitted.plan_ and not hasattr(NiaqueRegressor(), "plan_")


@pytest.mark.parametrize(
    ("changes", "is_apart"),
    [
        ({}, True),
        ({"n_rows": 50}, False),
        ({"explained": 0.6}, False),
        ({"n_rows": 50, "stands_alone": True}, True),
        ({"n_rows": 50, "is_end": False}, True),
    ],
)
def test_the_learners_see_a_mass_at_an_end_if_it_is_small_or_well_explained(changes, is_apart):
    mass = Mass(0.0, n_rows=700, is_end=True, stands_alone=False, explained=0.1)._replace(**changes)
    plan = make_plan(FitOptions(), Summary(1_000, 5, masses=(mass,)))
    assert plan.masses_apart == (0.0,) * is_apart and not plan.has_count_law


def test_on_few_rows_the_learners_see_a_large_mass_too():
    masses = (Mass(0.0, n_rows=60, is_end=True, stands_alone=False, explained=0.1),)
    assert [make_plan(FitOptions(), Summary(n, 5, masses=masses)).masses_apart for n in (99, 100)] == [(), (0.0,)]


def test_counts_that_are_mostly_0_or_1_follow_a_count_law():
    masses = (Mass(0.0, n_rows=900, is_end=True, stands_alone=False, explained=0.1),)
    laws = [make_plan(FitOptions(), Summary(1_000, 5, masses=masses, n_ones=n)).has_count_law for n in (90, 30, None)]
    assert laws == [True, False, False]


def test_effort_sets_the_number_of_members_unless_it_is_stated():
    table = Summary(30_000, 5)
    assert [make_plan(FitOptions(effort=effort), table).n_folds for effort in ("quick", "normal", "high")] == [1, 2, 2]
    assert make_plan(FitOptions(effort="quick", n_members=3), table).n_folds == 3


@pytest.mark.parametrize("estimator", [NiaqueRegressor, NiaqueContextRegressor])
def test_an_unknown_effort_is_refused(estimator):
    with pytest.raises(LprmError, match='"quick", "normal" or "high", not \'fast\''):
        estimator(effort="fast").fit([[0], [1], [2]], [0.5, 1.5, 2.5])


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [NiaqueRegressor, NiaqueContextRegressor])
def test_a_quick_fit_learns_and_its_folder_remembers_the_effort(estimator, tmp_path):
    frame, new = houses(150), houses(300, seed=1)
    model = estimator(effort="quick").fit(frame.drop(columns="price"), frame.price)
    assert "Effort: quick." in str(model.plan_) and model.score(new.drop(columns="price"), new.price) > 0.7
    model.save_pretrained(tmp_path / "model")
    assert estimator.from_pretrained(tmp_path / "model").effort == "quick"


@given(st.integers(2, 20_000), st.sampled_from(["quick", "normal", "high"]))
def test_no_effort_solves_more_rows_than_one_process_may_hold(n_rows, effort):
    search = make_plan(FitOptions(effort=effort, keeps_rows=True), Summary(n_rows, 5)).search
    assert 1 <= len(search.tuning_steps) <= 20_000 / n_rows


@pytest.mark.parametrize("n_rows", [500, 2_400, 3_500])
def test_the_rows_that_weigh_the_learners_are_kept_out_of_the_tuning(n_rows):
    assert make_plan(FitOptions(), Summary(n_rows, 5)).search.spares_held_out
    assert not make_plan(FitOptions(keeps_rows=True), Summary(n_rows, 5)).search.spares_held_out
