import json
import re
import sys
import warnings
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy import special as exact

from lprm import LprmError, LprmWarning, NiaqueContextRegressor, NiaqueProcessor, NiaqueRegressor
from lprm.answers.masses.step import Masses
from lprm.export import assembly, special
from lprm.hub.folders import Bundle
from lprm.tables.schema import Recalibration
from lprm.training.niaque.initialization import new_model
from lprm.training.recipe import default_shape
from tests.forecasting.panels import daily_shops, shops
from tests.helpers import assert_one_message, houses, succeed

pytestmark = [pytest.mark.export, pytest.mark.usefixtures("small_learners")]

FIXTURES = Path(__file__).parents[1] / "fixtures"
LEVELS = [0.9, 0.001, 0.25, 0.5, 0.999]
FRAME = houses(200)
X, PRICE = FRAME.drop(columns="price"), FRAME.price
_RANDOM = np.random.default_rng(0)
YEARS = _RANDOM.uniform(0.1, 3, 200)
COUNT = _RANDOM.poisson(YEARS * X.rooms / 2)
AMOUNT = COUNT * _RANDOM.lognormal(size=200)


def quick(**parameters):
    return NiaqueRegressor(None, **{"n_members": 1, "max_steps": 6} | parameters)


def queries(n=70):
    """With missing cells, unseen labels, values outside training, later dates, and one empty row."""
    frame = houses(n, seed=5).drop(columns="price").astype({"rooms": float, "garden": float})
    random = np.random.default_rng(n)
    frame.loc[::7, "City"], frame.loc[1::9, "Living area"], frame.loc[2::11, "rooms"] = "Oslo", 9_000.0, -3.0
    frame.loc[3::4, "sold"] += pd.Timedelta(days=1_000)
    frame = frame.mask((random.random(frame.shape) < 0.15) | (np.arange(n) == 4)[:, None])
    return frame.assign(years=random.uniform(0.05, 4, n))


def answers_of(path, frame):
    session, feed = onnxruntime.InferenceSession(path), {}
    for described in session.get_inputs():
        column = frame[described.name if described.name in frame else described.name[:-1]]
        if described.type == "tensor(string)":
            feed[described.name] = column.fillna("").to_numpy(object)
        elif column.dtype.kind == "M":
            feed[described.name] = (column - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        else:
            feed[described.name] = column.to_numpy(float)
    return np.column_stack(session.run(["mean", "quantiles"], feed))


def expected_of(regressor, frame, levels=LEVELS):
    with warnings.catch_warnings(action="ignore", category=LprmWarning):  # of the gaps and of the values outside
        distribution = regressor.predict_dist(frame)
    return np.column_stack([distribution.mean(), distribution.quantiles(levels)])


def assert_exported_alike(regressor, frame, folder):
    regressor.export(folder / "model.onnx", LEVELS)
    found = answers_of(folder / "model.onnx", frame)
    # Float32 products round differently in each library. At a step of a count's cdf, that moves a quantile by 1.
    lowest, highest = (expected_of(regressor, frame, np.add(LEVELS, nudge)) for nudge in (-3e-6, 3e-6))
    spread = regressor.processor_.table(regressor.table_name_).target.scale
    np.testing.assert_allclose(found, found.clip(lowest, highest), rtol=0, atol=1e-3 * spread, equal_nan=False)


def with_table(regressor, **changes):
    table = regressor.processor_.table().model_copy(update=changes)
    return NiaqueRegressor()._adopt(Bundle(regressor.model_, regressor.processor_.with_tables([table])), table)


@pytest.fixture(scope="module")
def exported(fitted, tmp_path_factory):
    fitted.export(path := tmp_path_factory.mktemp("exported") / "model.onnx", LEVELS)
    return path


def test_the_file_is_valid_and_describes_itself(exported):
    onnx.checker.check_model(exported)
    session = onnxruntime.InferenceSession(exported)
    inputs = [(each.name, each.type, each.shape) for each in session.get_inputs()]
    assert inputs == [(name, f"tensor({'string' if name == 'City' else 'double'})", ["rows"]) for name in X]
    assert [(each.name, each.shape) for each in session.get_outputs()] == [
        ("mean", ["rows"]),
        ("quantiles", ["rows", 5]),
    ]
    about = session.get_modelmeta().custom_metadata_map
    assert json.loads(about["quantiles"]) == LEVELS and json.loads(about["kinds"])["sold"] == "date"


@pytest.mark.parametrize("n_rows", [0, 1, 257, 700])
def test_any_number_of_rows_gets_the_estimators_answers(fitted, exported, n_rows):
    frame = queries(700)
    frame.loc[8, "Living area"], frame.loc[9, "rooms"] = np.inf, 1e300
    frame = frame[:n_rows]
    np.testing.assert_allclose(answers_of(exported, frame), expected_of(fitted, frame), rtol=0, atol=1e-4 * PRICE.std())


@pytest.mark.parametrize(
    ("y", "parameters"),
    [
        (PRICE - PRICE.median(), {"head": "gaussian", "n_members": 2, "bounds": (-5e5, 6e5)}),
        (PRICE, {"head": "gaussian-constant", "calibrate": False}),
        (PRICE, {"head": "bernstein", "bernstein_order": 8, "n_members": 2}),
        (AMOUNT, {"head": "mixture", "n_components": 2, "bounds": (0, AMOUNT.max())}),
        (COUNT.clip(1, 4), {}),
        (100 * COUNT + X.rooms, {"target_kind": "count"}),
        (COUNT, {"exposure_column": "years"}),
        (AMOUNT, {"exposure_column": "years", "monotone": {"rooms": 1}}),
        (PRICE, {"monotone": {"Living area": 1, "rooms": -1, "sold": 1, "garden": 1}}),
        (COUNT // 4, {"exposure_column": "years", "monotone": {"rooms": 1}}),
        (1 * (COUNT > 5), {}),
        (-AMOUNT.clip(max=8), {}),
        (PRICE.mask(COUNT == 1, 4e5), {}),
    ],
    ids=[
        *("gaussian", "constant", "bernstein", "mixture", "rating", "count", "exposure", "all", "monotone"),
        *("count law", "flag", "negated and capped", "inner mass"),
    ],
)
@pytest.mark.slow
def test_every_head_and_kind_of_target_is_exported(y, parameters, tmp_path):
    assert_exported_alike(quick(**parameters).fit(X.assign(years=YEARS), y), queries(), tmp_path)


@pytest.mark.slow
def test_targets_that_crowd_an_end_are_exported(tmp_path):
    regressor = quick().fit(X, AMOUNT.clip(max=8))
    steps = regressor.processor_.table().steps
    crowded = with_table(regressor, steps=steps | {Masses.name: steps[Masses.name] | {"crowding": (32.0, 4.0)}})
    assert not np.allclose(expected_of(crowded, queries()), expected_of(regressor, queries()))
    assert_exported_alike(crowded, queries(), tmp_path)


@pytest.mark.slow
def test_a_panel_is_exported(tmp_path):
    frame = shops(n_shops=6, n_months=52).assign(**{"on offer": lambda rows: rows["on offer"].astype(float)})
    history, later = frame[frame.month < "2019"], frame[frame.month > "2018-09"].drop(columns="sales")
    regressor = quick(time_column="month", series_column="shop").fit(history.drop(columns="sales"), history.sales)
    assert regressor.processor_.table().panel.effects
    later.loc[later.index[::7], "shop"] = "a new one"
    assert_exported_alike(regressor, later.mask(np.random.default_rng(0).random(later.shape) < 0.1), tmp_path)


@pytest.mark.slow
def test_special_days_are_exported(tmp_path):
    frame = daily_shops(drops=[0.6, 0.3])
    history, later = frame[frame.day < "2019"], frame[frame.day >= "2020"][["shop", "day"]]
    regressor = quick(time_column="day", series_column="shop").fit(history[["shop", "day"]], history.sales)
    assert any(day.by_easter for day in regressor.processor_.table().special_days)
    assert_exported_alike(regressor, later.mask(np.random.default_rng(0).random(later.shape) < 0.02), tmp_path)


@pytest.mark.slow
def test_a_trend_and_a_recalibration_are_exported(tmp_path):
    days = (X.sold - X.sold.min()).dt.days
    regressor = quick(time_column="sold").fit(X, PRICE + 3_000 * days)
    assert regressor.processor_.table().timeline.trend
    for by_levels in (False, True):
        numbers = {"shift": 0.3, "gain": 1.2, "lower": 0.7, "upper": 1.4, "offset": 0.2, "margin": 0.1}
        recalibration = Recalibration(**numbers, by_levels=by_levels, known_until=1.72e9)
        assert_exported_alike(with_table(regressor, recalibration=recalibration), queries(), tmp_path / str(by_levels))


@pytest.mark.parametrize(
    "shape",
    [
        {"embedding": "paper", "probit_levels": False, "n_layers": 2, "n_blocks": 3},
        {"encoder": "transformer", "query": "learned", "n_blocks": 1},
        {"encoder": "transformer", "n_blocks": 3},
        {"encoder": "gated"},
    ],
)
def test_every_shape_of_network_is_exported_for_one_of_several_tables(fitted, shape, tmp_path):
    table = fitted.processor_.table()
    other = table.model_copy(update={"name": "other", "family": "other"})
    processor = NiaqueProcessor([other, table], shape.get("embedding", "tuned"), "range")
    model = new_model(default_shape().model_copy(update=shape | {"width": 16}), processor, 0).eval()
    weight = model.members[0].embedding.weight.data
    weight += weight.new_tensor(_RANDOM.normal(0, 0.3, weight.shape))  # knots and categories start at zero
    assert_exported_alike(NiaqueRegressor()._adopt(Bundle(model, processor), table), queries(), tmp_path)
    with pytest.raises(LprmError, match="Say which table"):
        NiaqueRegressor()._adopt(Bundle(model, processor), None).export(tmp_path / "other.onnx")


@pytest.mark.parametrize("folder", ["v1/model", "v1-heads/transformer"])
def test_a_model_of_the_first_format_is_exported(folder, tmp_path):
    """The export itself compares the answers."""
    NiaqueRegressor.from_pretrained(FIXTURES / folder).export(tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").stat().st_size


@pytest.mark.slow
def test_labels_are_read_as_the_estimator_reads_them(tmp_path):
    known = ["Östersund", "Straße 1", "New York", "NewYork", "東京", "7", "0", "70", "7.5", "fine", "ΟΔΟΣ", "None"]
    frame = pd.DataFrame({"mean": np.resize(known, 120), "t0": np.resize(["yes", "no", "no"], 120)})
    regressor = quick(kinds={"t0": "category"}, n_members=1, max_steps=40).fit(
        frame, np.resize(np.arange(12.0) ** 1.5, 120)
    )
    alike = [
        "O\u0308STERSUND",
        "STRASSE  1",
        " new\tyork\u00a0",
        "new\u200byork",
        "東京 ",
        "００7",
        "00.0",
        "070.",
        "ﬁne",
    ]
    unseen = ["Ostersund", "new yor k", "東", "7 0", "7.01", "07.5", "7..", ".", ".0", "fine" * 50, "N/A", " ", ""]
    labels = [*known, *alike, "οδος", *unseen]
    asked = pd.DataFrame({"mean": labels, "t0": np.resize(["True", "0", "YES", "1.0", "maybe"], len(labels))})
    with pytest.warns(LprmWarning, match='"mean_"'):
        assert_exported_alike(regressor, asked, tmp_path)
    means = answers_of(tmp_path / "model.onnx", asked.assign(t0=""))[:, 0]
    assert np.diff(np.sort([*means[:12], means[-1]])).min() > 1e-2  # so no label can pass for another
    np.testing.assert_allclose(means, expected_of(regressor, asked.assign(t0=""))[:, 0], rtol=0, atol=1e-3)


@pytest.mark.slow
def test_a_row_without_its_exposure_gets_no_answer(tmp_path):
    quick(exposure_column="years", n_members=1).fit(X.assign(years=YEARS), AMOUNT).export(tmp_path / "model.onnx")
    answers = answers_of(tmp_path / "model.onnx", queries(5).assign(years=[np.nan, 0, -1, 1, 2]))
    assert np.isnan(answers[:3]).all() and np.isfinite(answers[3:]).all()


@pytest.mark.slow
def test_free_text_is_read_as_the_estimator_reads_it(tmp_path):
    words = np.array(["Škoda", "n", "a", "Großer", "1", "fine", "x5", "東京"])
    chosen = _RANDOM.integers(len(words), size=(150, 3))
    frame = pd.DataFrame({"name": list(map(" ".join, words[chosen]))})
    regressor = quick(n_members=1, max_steps=30).fit(frame, chosen.sum(axis=1) + _RANDOM.normal(size=150))
    assert regressor.columns_.kind[0] == "text"
    texts = [
        "S\u030cKODA,grosser",
        " (ﬁne!)  x5…new ",
        "1.1 finer fin 東京。",
        "n/a",
        "n / a",
        "",
        "?!",
        "unseen",
        "x5 " * 99,
    ]
    assert_exported_alike(regressor, pd.DataFrame({"name": [*frame.name[:40], *texts]}), tmp_path)


def test_the_normal_functions_match_scipys():
    z = np.linspace(-36, 36, 1441)
    np.testing.assert_allclose(special.tails(z), [exact.ndtr(z), exact.ndtr(-z)], rtol=1e-8)
    np.testing.assert_allclose(special.depth_of(exact.ndtr(-np.abs(z))), np.abs(z), rtol=0, atol=1e-7)


def test_a_file_that_would_answer_differently_is_not_written(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(assembly, "steps_of", lambda tokenizer, model: [])  # as if the export had missed the steps
    with pytest.raises(LprmError, match="would answer differently"):
        fitted.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_exported_is_refused(fitted, tmp_path):
    with pytest.raises(LprmError, match="Fit a NiaqueRegressor"):
        NiaqueContextRegressor().fit(X[:20], PRICE[:20]).export(tmp_path / "model.onnx")
    with pytest.raises(LprmError, match="uses no column"):
        with_table(fitted, columns=[]).export(tmp_path / "model.onnx")
    for levels, words in (([], "at least one"), ([0.5, 1], "strictly between")):
        with pytest.raises(LprmError, match=words):
            fitted.export(tmp_path / "model.onnx", levels)


@pytest.mark.slow
def test_the_command_writes_the_file_and_lists_its_inputs(cli, saved, fitted, tmp_path):
    status, _, err = cli("export", saved, "--out", path := tmp_path / "m.onnx", "--quantiles", "0.2,0.8")
    assert status == 0 and "seconds since 1970" in err
    np.testing.assert_allclose(answers_of(path, X)[:, 1:], fitted.predict_quantiles(X, [0.2, 0.8]), rtol=0, atol=20)
    assert_one_message(cli("export", saved, "--out", path), "--overwrite")
    assert_one_message(cli("export", saved, "--out", tmp_path / "m.csv"), ".onnx")


def test_the_server_of_the_manual_answers(fitted, exported, monkeypatch):
    code = re.search(r"```py\n(.*?)```", (FIXTURES.parents[1] / "docs/serving.md").read_text("utf-8"), re.S)[1]
    monkeypatch.chdir(exported.parent)
    exec(
        code.replace("http.server.Threading", "server = http.server.").replace(
            "8000), Handler).serve_forever()", "0), Handler)"
        ),
        names := {},
    )
    with names["server"] as server, closing(HTTPConnection(*server.server_address)) as client:
        for body, reason in (
            ('[{"garden": "yes"}]', "'garden' takes a number"),
            ('[{"City": ["Oslo"]}]', "'City' takes text"),
            ('[{"gardn": true}]', "Unknown keys ['gardn']"),
            ('{"rooms": 2}', "a list"),
            ("[]", "a list"),
            ("rooms=2", "Expecting value"),
        ):
            client.request("POST", "/", body)
            server.handle_request()
            response = client.getresponse()
            assert response.status == 400 and reason in json.load(response)["error"]
        client.request("POST", "/", json.dumps([{"Living area": 900, "City": "Zürich", "rooms": None}, {}]))
        server.handle_request()
        answer = json.load(client.getresponse())
    rows = pd.DataFrame({"Living area": [900, None], "City": ["Zürich", None]})
    np.testing.assert_allclose(np.column_stack(list(answer.values())), expected_of(fitted, rows), rtol=0, atol=20)


@pytest.mark.slow
def test_the_file_answers_in_a_process_without_torch_or_a_locale(exported):
    code = (
        "import sys, numpy, onnxruntime; session = onnxruntime.InferenceSession(sys.argv[1]);"
        "row = {i.name: numpy.array([''] if 'string' in i.type else [numpy.nan]) for i in session.get_inputs()};"
        "print(session.run(['mean'], row)[0][0], {'torch', 'lprm', 'onnx'} & sys.modules.keys())"
    )
    mean, imported = succeed([sys.executable, "-c", code, exported], env={"LC_ALL": "C"}).split()
    assert PRICE.min() < float(mean) < PRICE.max() and imported == "set()"
