import numpy as np
import pandas as pd
import pytest

from lprm import LprmError, LprmWarning, NiaqueRegressor
from lprm.fitting.inputs import FitInputs
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.dataset import TableOptions
from lprm.tables.statistics import fit_columns

WORDS = np.array([f"{first}{second}" for first in "bcdfgh" for second in ("ab", "eb", "ib", "ob", "ub")])
EFFECTS = np.random.default_rng(0).normal(size=len(WORDS))


def cars(n, seed=1):
    """A table, the effect of its names, and a target to which an age and noise add."""
    random = np.random.default_rng(seed)
    chosen, age = random.integers(len(WORDS), size=(n, 3)), random.uniform(0, 3, n)
    effect = EFFECTS[chosen].sum(axis=1)
    frame = pd.DataFrame({"name": list(map(" ".join, WORDS[chosen])), "age": age})
    return frame, effect, effect - age + random.normal(0, 0.3, n)


def parsed(frame, y, **options):
    return FitInputs.of(frame, y).parse(TableOptions("t", **options))


def test_texts_that_never_repeat_are_scored_by_the_effects_of_their_words():
    frame, _, y = cars(400)
    table, (new, effect, _) = parsed(frame, y).table, cars(200, seed=2)
    assert [column.kind for column in table.columns] == ["number", "text"]
    cells = parse_cells(new, table, ParseReport())
    assert np.corrcoef(cells[:, 1], effect)[0, 1] > 0.97
    respelled = new.assign(name=new.name.str.upper().str.replace(" ", ", "))
    np.testing.assert_array_equal(parse_cells(respelled, table, ParseReport()), cells)
    assert np.isnan(parse_cells(new[:2].assign(name=["never seen", None]), table, ParseReport())[:, 1]).all()


def test_no_training_row_is_scored_by_its_own_target_or_its_groups():
    random = np.random.default_rng(0)
    noise = pd.DataFrame({"note": [" ".join(f"w{i}" for i in random.integers(200, size=5)) for _ in range(300)]})
    data = parsed(noise, random.normal(size=300), kinds={"note": "text"})
    assert abs(pd.Series(data.cells[:, 0]).corr(pd.Series(data.targets))) < 0.2
    in_sample = parse_cells(noise, data.table, ParseReport())[:, 0]
    assert pd.Series(in_sample).corr(pd.Series(data.targets)) > 0.6

    shops = np.arange(600) % 100
    frame, y = pd.DataFrame({"note": [f"by s{shop}" for shop in shops], "shop": shops}), random.normal(size=100)[shops]
    y = y + random.normal(0, 0.01, 600)  # or else a shop's rows would be copies
    by_group = parsed(frame, y, kinds={"note": "text"}, group_column="shop")
    assert np.corrcoef(by_group.cells[:, 0], y)[0, 1] < 0.2


def test_words_that_tell_nothing_or_never_repeat_are_left_out():
    frame = cars(200)[0]
    with pytest.warns(LprmWarning, match='"name" looks like'):
        assert len(parsed(frame, cars(200, seed=3)[2]).table.columns) == 1
    with pytest.warns(LprmWarning, match="no word that repeats"):
        parsed(frame.assign(name=[f"a{i} b{i}" for i in range(200)]), cars(200)[2], kinds={"NAME": "text"})


@pytest.mark.parametrize("n_rows", [8, 50])
def test_a_few_rows_keep_the_words_of_a_related_table(n_rows):
    (frame, _, y), (few, _, own), (new, effect, _) = cars(400), cars(n_rows, seed=3), cars(200, seed=2)
    table = parsed(few.rename(columns=str.title), 5 + 2 * own, like=parsed(frame, y).table).table
    assert [column.name for column in table.columns] == ["Age", "Name"]
    assert np.corrcoef(parse_cells(new, table, ParseReport())[:, 1], effect)[0, 1] > 0.97


@pytest.mark.parametrize("prefix", ["", "new"], ids=["other effects", "other words"])
def test_many_rows_learn_words_that_a_related_table_has_wrong(prefix):
    (frame, _, y), (own, effect, _) = cars(400), cars(400, seed=3)
    own["name"] = own.name.str.replace(r"\b(?=\w)", prefix, regex=True)
    table = parsed(own, -effect - own.age, like=parsed(frame, y).table).table
    assert np.corrcoef(parse_cells(own, table, ParseReport())[:, 1], -effect)[0, 1] > 0.97


def test_labels_numbers_and_dates_with_spaces_are_not_text():
    frame, effect, y = cars(200)
    sizes = [f"{1000 + round(100 * value)} cc" for value in effect]
    days = (pd.Timestamp("2020-06-01") + pd.to_timedelta((30 * effect).round(), "D")).strftime("%d %B %Y")
    columns = parsed(frame.assign(size=sizes, sold=days, name=np.resize(frame.name[:15], 200)), y).table.columns
    assert [column.kind for column in columns] == ["number", "category", "number", "date"]
    with pytest.raises(LprmError, match="only a fit learns words"):
        list(fit_columns(frame, {"name": "text"}))


@pytest.mark.slow
def test_a_model_with_text_is_saved_explained_and_adapted(tmp_path):
    (frame, _, y), (new, effect, truth) = cars(400), cars(100, seed=2)
    NiaqueRegressor(None, n_members=1, max_steps=60).fit(frame, y).save_pretrained(tmp_path / "cars")
    loaded = NiaqueRegressor.from_pretrained(tmp_path / "cars")
    assert np.std(loaded.predict(new) - truth) < 0.5 * effect.std()
    assert np.corrcoef(loaded.explain(new[:10])["name"], effect[:10])[0, 1] > 0.9
    adapted = NiaqueRegressor(tmp_path / "cars", like="table", n_members=1, max_steps=2).fit(frame, y)
    assert adapted.like_report_["matched"] == ["age", "name"]
    with pytest.raises(LprmError, match="no order"):
        NiaqueRegressor(None, monotone={"name": 1}).fit(frame, y)
