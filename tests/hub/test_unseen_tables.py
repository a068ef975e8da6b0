"""A table that a model never saw is not answered as one that it knows, though their columns have the same names."""

import numpy as np
import pytest
from transformers import AutoProcessor

from lprm import LprmError, LprmWarning, NiaqueProcessor, NiaqueRegressor
from lprm.tables.statistics import fit_table
from lprm.tables.targets import fit_target
from tests.helpers import assert_one_message, houses

ELSEWHERE = houses(20, seed=5).rename(columns={"price": "target"}).eval("target = target * 1000")


def test_the_estimator_and_the_processor_ask_for_the_table(run):
    regressor, processor = NiaqueRegressor.from_pretrained(run / "model"), AutoProcessor.from_pretrained(run / "model")
    for method in (regressor.predict, regressor.predict_dist, regressor.embed, regressor.explain, processor):
        with pytest.raises(LprmError, match=r'Say which table.*like those of "houses".*fine-tune'):
            method(ELSEWHERE)
    with pytest.raises(LprmError, match="Say which table"):
        regressor.recalibrate(ELSEWHERE, ELSEWHERE.target)
    assert np.isfinite(NiaqueRegressor.from_pretrained(run / "model", table="houses").predict(ELSEWHERE)).all()


@pytest.mark.parametrize("command", ["predict", "evaluate", "explain", "recalibrate"])
def test_the_commands_ask_for_the_table(command, run, cli, tmp_path):
    ELSEWHERE.to_csv(file := tmp_path / "houses.csv", index=False)
    out = ["--out", tmp_path / "model"] if command == "recalibrate" else []
    assert_one_message(cli(command, run / "model", file, *out), "Say which table", "--table")


@pytest.mark.slow
def test_other_shards_with_a_known_name_are_scored_only_on_request(run, cli, tmp_path):
    tables, shards = tmp_path / "tables", tmp_path / "shards"
    tables.mkdir()
    ELSEWHERE.to_csv(tables / "houses.csv", index=False)
    assert cli("shard", tables, "--out", shards, "--workers", 1)[0] == 0
    with pytest.warns(LprmWarning, match="another range"):
        assert_one_message(cli("evaluate", run / "model", shards), "knows none")
    assert cli("evaluate", run / "model", shards, "--table", "houses")[0] == 0


def test_the_name_alone_does_not_make_a_table_of_other_shards_known():
    def described(frame, name="data"):
        return fit_table(name, frame.drop(columns="price"), fit_target("price", frame.price.to_numpy()))

    processor, later = NiaqueProcessor([described(houses(100))]), houses(100, seed=1)
    assert processor.knows(described(later)) and processor.knows(described(later.assign(floor=later.rooms % 2)))
    assert not processor.knows(described(later, name="other"))
    assert not processor.knows(described(later.rename(columns={"rooms": "doors"})))
    assert not processor.knows(described(later.assign(price=later.price * 1000)))
