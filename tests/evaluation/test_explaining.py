import base64
import io
import json
import os
import pickle
import re
import shutil
from contextlib import nullcontext
from html.parser import HTMLParser
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from lprm import Distribution, LprmWarning, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from lprm.distributions.grid import KNOTS
from lprm.evaluation import bands, importance, overview, shapley
from lprm.evaluation.samples import sample_frames
from lprm.hub.folders import Bundle
from lprm.tables.cells.locale import NO_LOCALE
from lprm.tables.files import layout
from tests.browser import measure
from tests.helpers import assert_one_message, houses, succeed
from tests.warm_python import warm_python

pytestmark = pytest.mark.usefixtures("small_learners")

STRONG, WEAK, IDLE = '<script>alert("x")</script>', "$\\frac{a$ & {{ 7 * 7 }}", "面積"
LABELS = np.array(["$\\nope$", "</svg><b>", "a\x01b", "東京"])


@pytest.fixture(autouse=True)
def few_passes(monkeypatch):
    monkeypatch.setattr(overview, "MOST_ROWS", overview.LEAST_ROWS)
    monkeypatch.setattr(shapley, "MOST_PASSES", 0)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A folder with a table, and a model of it."""
    folder, random = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    idle, strong, weak = random.normal(size=(3, 2000))
    frame = pd.DataFrame({IDLE: idle, STRONG: strong, "same": 1, WEAK: weak, "kind": random.choice(LABELS, 2000)})
    y = pd.Series(3 * strong + 1.2 * weak + 0.5 * random.normal(size=2000), name="<i>y")
    model = NiaqueRegressor(None, n_members=1, max_steps=120, table_name="<u>t").fit(frame, y)
    model.save_pretrained(folder / "model")
    frame.join(y).to_csv(folder / "t.csv", index=False)
    return folder, model


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(path.read_text("utf-8"))
        pictures = (base64.b64decode(link.removeprefix("data:image/svg+xml;base64,")) for link in self.links)
        self.drawn = "".join(text for picture in pictures for text in ElementTree.fromstring(picture).itertext())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.text += text


@pytest.mark.slow
def test_planted_columns_are_ranked_also_after_saving(planted, cli, monkeypatch):
    folder, model = planted
    weights = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    assert weights[STRONG] > weights[WEAK] > max(weights[IDLE], weights["kind"]) > weights["same"] == 0
    assert sum(weights.values()) == pytest.approx(1)
    for copy in (NiaqueRegressor.from_pretrained(folder / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)
    monkeypatch.setattr(layout, "CHUNK_CELLS", 3000)
    told = json.loads(cli("explain", folder / "model", folder / "t.csv", "--json")[1])
    sizes = told["mean_absolute_contribution"]
    assert list(told["importance"])[:2] == list(sizes)[:2] == [STRONG, WEAK]
    assert sizes[STRONG] == pytest.approx(3 * (2 / np.pi) ** 0.5, rel=0.2) and sizes[IDLE] < sizes[STRONG] / 20
    assert {"same": 0} | told["importance"] == pytest.approx(weights, rel=1e-4)
    assert "script" not in Bundle.load(folder / "model").trunk().record.model_dump_json()


def test_pooling_finds_the_true_widths_and_is_not_fooled_by_rare_labels():
    random = np.random.default_rng(0)
    x, noise, spread = random.normal(size=4000), random.normal(size=4000), random.choice([0.2, 2.0], 4000)
    draws = Distribution((2 * x + noise)[:, None] + 0.5 * KNOTS).quantiles(importance._LEVELS)
    unit, rare = 2 * norm.ppf(0.975), random.integers(1500, size=4000).astype(float)
    assert importance._pooled(x, False, draws).width() == pytest.approx(unit * 1.25**0.5, rel=0.04)
    for idle, is_category in ((rare, True), (np.where(rare < 500, np.nan, rare), False)):
        assert importance._pooled(idle, is_category, draws).width() == pytest.approx(unit * 5.25**0.5, rel=0.04)
    draws = Distribution(spread[:, None] * KNOTS).quantiles(importance._LEVELS)
    for n_rows, is_category in ((4000, False), (300, True)):
        ends = importance._pooled(spread[:n_rows], is_category, draws[:n_rows]).ends
        np.testing.assert_allclose(ends[:, 1] - ends[:, 0], unit * np.array([0.2, 2.0]), rtol=0.02)


def test_a_band_is_the_mixture_of_its_rows_answers(fitted):
    """Brute force: at each end of a band, the mean of its rows' distribution functions is that end's level."""
    frame = houses(300, seed=3)
    frame = frame[(frame.City != "New York") | (frame["Living area"] < 500)]  # a rare label, with a narrow band
    sample, _ = sample_frames(fitted.processor_, [(frame, NO_LOCALE)], "houses", None)
    answers, names = fitted.predict_dist(frame), [column.name for column in sample.table.columns]
    city, area = (
        bands.bands(sample, names.index(name), answers.quantiles(bands.DRAW_LEVELS)) for name in ("City", "Living area")
    )
    bins = bands.groups_of(frame["Living area"].to_numpy(), False)
    assert sorted(city.labels) == sorted(set(frame.City)) and min(map(len, bins)) >= bands.BIN_ROWS
    assert (np.diff([frame["Living area"].iloc[rows].agg(["min", "max"]) for rows in bins], axis=0) > 0).all()
    groups = [*((frame.City == label).to_numpy() for label in city.labels), *bins]
    for rows, quantiles in zip(groups, [*city.quantiles, *area.quantiles], strict=True):
        np.testing.assert_allclose([answers.cdf(end)[rows].mean() for end in quantiles], bands.LEVELS, atol=0.002)


@pytest.mark.parametrize("quantile", [None, 0.9])
@pytest.mark.slow
def test_the_rows_are_those_of_the_estimator(quantile, fitted, saved, cli, tmp_path, monkeypatch):
    frame = houses(5, seed=6).assign(id=["=1+1", *"bcde"])
    frame.to_csv(tmp_path / "new.csv", index=False)
    monkeypatch.setattr(layout, "CHUNK_CELLS", 21)
    more = ["--quantile", quantile, "--keep", "id,City", "--out", tmp_path / "why.csv"] if quantile else []
    status, out, _ = cli("explain", saved, tmp_path / "new.csv", "--rows", *more)
    told = pd.read_csv(tmp_path / "why.csv" if quantile else io.StringIO(out))
    if quantile:
        assert told.pop("id")[0] == "'=1+1" and told.pop("City").tolist() == frame.City.tolist()
        told = told.rename(columns={"City (contribution)": "City"})
    assert status == 0
    pd.testing.assert_frame_equal(told, fitted.explain(frame, quantile), atol=1.0)  # of prices near 500,000, in float32


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--quantile", 0.9], "goes with --rows"),
        (["--rows", "--quantile", 90], "between 0 and 1"),
        (["--rows", "--json"], "leave out --rows"),
        (["--rows", "--out", "why.html"], "leave out --rows"),
        (["--rows", "--out", "new.csv", "--overwrite"], "would replace the input"),
        (["--rows", "--keep", "Cty"], 'Did you mean "City"'),
    ],
)
def test_a_wrong_request_is_refused(arguments, words, saved, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses(2).to_csv("new.csv", index=False)
    assert_one_message(cli("explain", saved, "new.csv", *arguments), words)


@pytest.mark.slow
def test_one_row_gets_its_own_explanation_and_no_scores(fitted, saved, cli, tmp_path):
    (row := houses(1, seed=8).assign(City="SÃO Paulo", rooms="many")).to_csv(tmp_path / "one.csv", index=False)
    with pytest.warns(LprmWarning, match="rooms"):
        _, out, _ = cli("explain", saved, tmp_path / "one.csv", "--out", tmp_path / "one.html")
        page, told = Page(tmp_path / "one.html"), fitted.explain(row).iloc[0]
    shown = [f"{told.base:,.0f}", f"{abs(told.City):,.0f}", f"{told.sum():,.0f}", "SÃO Paulo", "many (read as missing)"]
    assert all(text in out and text in page.text for text in shown)
    assert "too few to judge" in page.text and "Baseline" not in page.text and len(page.links) == 1


@pytest.mark.slow
def test_the_rest_of_a_wide_table_is_explained_as_one(planted, cli, monkeypatch):
    monkeypatch.setattr(overview, "MOST_COLUMNS", 3)
    monkeypatch.setattr(overview, "LEADING_COLUMNS", 2)
    lines = cli("explain", planted[0] / "model", planted[0] / "t.csv")[1].splitlines()
    names, sizes = zip(*(line.rsplit(maxsplit=1) for line in lines[1:]), strict=True)
    assert names == (STRONG, WEAK, "2 other columns") and float(sizes[0]) > 10 * float(sizes[2])


@pytest.mark.slow
def test_the_page_keeps_to_the_constraints_and_scores_beside_a_baseline(cli, tmp_path):
    (frame := houses(40)).to_csv(tmp_path / "houses.csv", index=False)
    model = NiaqueRegressor(None, n_members=1, max_steps=20, monotone={"Living area": -1})
    with pytest.warns(LprmWarning, match="Check the direction"):
        model.fit(frame[["Living area"]], frame.price).save_pretrained(tmp_path / "model")
    cli("explain", tmp_path / "model", tmp_path / "houses.csv", "--out", tmp_path / "page.html")
    text = Page(tmp_path / "page.html").text
    shown = re.search(r"Average miss\D+([\d,]+)\s+([\d,]+)", text).groups()
    medians = model.predict_quantiles(frame, [0.5])[:, 0], frame.price.median()
    misses = [(frame.price - median).abs().mean() for median in medians]
    assert [float(figure.replace(",", "")) for figure in shown] == pytest.approx(misses, abs=1)
    assert "As Living area grows, its answer never rises." in text


@pytest.mark.slow
def test_a_browser_shows_the_page_whole_on_a_phone_and_on_a_desk(planted, cli, tmp_path):
    cli("explain", planted[0] / "model", planted[0] / "t.csv", "--out", tmp_path / "page.html")
    script = """{
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        pictures: [...page.images].map(image => image.naturalWidth && image.width),
        bars: [...page.querySelectorAll("#importance .track *")].map(bar => bar.offsetWidth),
        steps: [...page.querySelectorAll("article:first-of-type .track *")].map(s => [s.offsetLeft, s.offsetWidth]),
        text: page.body.innerText,
    }"""
    for seen in measure(tmp_path / "page.html", [360, 1200], script):
        assert seen["overflow"] == 0 and min(seen["pictures"]) >= 250 and STRONG in seen["text"]
        assert seen["bars"] == sorted(seen["bars"], reverse=True) and seen["bars"][0] > 200
        for (left, width), (next_left, next_width) in pairwise(seen["steps"]):  # each bar starts where one ends
            assert np.abs(np.subtract.outer([left, left + width], [next_left, next_left + next_width])).min() <= 3


@pytest.mark.slow
@pytest.mark.parametrize("change", ["few rows", "no column", "few test rows"])
def test_the_ranking_holds_on_a_poor_file(change, planted, cli, tmp_path):
    frame = pd.read_csv(planted[0] / "t.csv")
    split = frame.assign(split=np.where(frame.index < 40, "test", "train"))
    {"few rows": frame[:99], "no column": frame.drop(columns=STRONG)}.get(change, split).to_csv(
        tmp_path / "t.csv", index=False
    )
    expected = {"few rows": "needs 100 rows", "no column": "Missing as a whole|The rows lack"}.get(change)
    with pytest.warns(LprmWarning, match=expected) if expected else nullcontext():
        _, out, err = cli("explain", planted[0] / "model", tmp_path / "t.csv", "--json")
    assert list(json.loads(out)["importance"])[:2] == [STRONG, WEAK]
    assert ("when the model was fitted" in err) == (change != "few test rows")


@pytest.mark.slow
def test_few_rows_are_asked_about_one_column_at_a_time(fitted, saved, cli, tmp_path):
    (saved := shutil.copytree(saved, tmp_path / "model")).joinpath("training.json").unlink()
    frame = houses(importance.N_VALUES, seed=4).drop(columns="price")
    frame.to_csv(tmp_path / "few.csv", index=False)
    with pytest.warns(LprmWarning, match="unreliable"):
        told = json.loads(cli("explain", saved, tmp_path / "few.csv", "--json", "--out", tmp_path / "a.html")[1])
    with pytest.warns(LprmWarning, match="Missing as a whole"):
        inverse = {name: 1 / np.diff(fitted.predict_dist(frame[[name]]).interval(0.95)).mean() for name in frame}
    assert told["importance"] == pytest.approx({k: v / sum(inverse.values()) for k, v in inverse.items()}, rel=1e-3)
    page = Page(tmp_path / "a.html")
    assert "How good" not in page.text and "Zürich" in page.drawn


@pytest.mark.slow
def test_the_page_stands_alone_and_keeps_names_as_text(planted, cli, tmp_path):
    arguments = ["explain", planted[0] / "model", planted[0] / "t.csv", "--out"]
    status, out, _ = cli(*arguments, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert status == 0 and STRONG in out.splitlines()[1] and not page.tags & {"script", "i", "u", "b", "link"}
    assert all(name in page.text for name in (STRONG, WEAK, IDLE, "<i>y in <u>t", "CRPS"))
    assert all(label in page.drawn for label in ("$\\nope$", "</svg><b>", "東京")) and len(page.links) == 3 + 4 + 1
    assert_one_message(cli(*arguments, tmp_path / "report.html"), "--overwrite")
    assert_one_message(cli(*arguments, planted[0] / "t.csv", "--overwrite"), ".html")


@pytest.mark.slow
def test_a_model_of_many_tables_gets_a_map(run, shards, tmp_path):
    command = [warm_python(), "-m", "lprm", "explain", run / "model", shards, "--table", "houses", "--out", "r.html"]
    succeed(command, cwd=tmp_path, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})  # compiling UMAP takes a minute
    page = Page(tmp_path / "r.html")
    assert re.search(r"30\s+test rows", page.text) and "stand-ins" not in page.text
    assert all(name in page.drawn for name in ("houses", "table00000", "table00001"))


def test_a_pretrained_model_has_importances_and_embeddings(run):
    model, frame = NiaqueRegressor.from_pretrained(run / "model", "houses"), houses(5)
    assert model.feature_importances_.shape == (5,) and model.feature_importances_.sum() == pytest.approx(1)
    assert not hasattr(NiaqueRegressor(), "feature_importances_")
    assert not hasattr(NiaqueRegressor.from_pretrained(run / "model"), "feature_importances_")
    inputs = NiaqueProcessor.from_pretrained(run / "model")(frame, "houses")
    vectors = NiaqueModel.from_pretrained(run / "model").embed(**inputs).detach().numpy()
    assert vectors.shape == (5, 16) and np.allclose(model.embed(frame), vectors) and np.ptp(vectors, axis=0).all()


def test_a_kept_column_that_the_model_does_not_use_stands_once_under_its_name(cli, tmp_path):
    frame = houses(40).assign(id=[f"h{number}" for number in range(40)], base="b")
    model = NiaqueRegressor(None, n_members=1, max_steps=1, kinds={"id": "drop"})
    model.fit(frame[["id", "rooms"]], frame.price).save_pretrained(tmp_path / "model")
    frame[:3].to_csv(tmp_path / "new.csv", index=False)
    out = cli("explain", tmp_path / "model", tmp_path / "new.csv", "--rows", "--keep", "id,base")[1]
    told = pd.read_csv(io.StringIO(out))
    assert list(told) == ["id", "base", "base (average prediction)", "rooms"] and told.id.tolist() == ["h0", "h1", "h2"]
