"""A plain `transformers.Trainer` fine-tunes a table that was added to a loaded model."""

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel, AutoProcessor, Trainer, TrainingArguments

from lprm import LprmError, LprmWarning, NiaqueCollator, NiaqueDataset, NiaqueRegressor, add_table
from lprm.answers.predictor import Predictor
from lprm.hub.folders import Bundle
from tests.helpers import houses

pytestmark = pytest.mark.filterwarnings("ignore:.*pin_memory")
LEVELS = [0.1, 0.5, 0.9]


def yields(n, seed):
    """A table that no model has seen. Its noise is normal, with a standard deviation of 1."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"rain": random.uniform(0, 10, n), "soil": random.choice(["clay", "sand"], n)})
    return frame.assign(crop=frame.rain - 4 * (frame.soil == "sand") + random.normal(size=n))


TRAIN, TEST = yields(512, 0), yields(500, 1)


def with_yields(folder, **options):
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    return add_table(model, processor, "yields", TRAIN.drop(columns="crop"), TRAIN.crop, **options)


def trainer_of(model, processor, out, dataset=None, **arguments):
    settings = {"max_steps": 100, "per_device_train_batch_size": 64, "per_device_eval_batch_size": 64}
    settings |= {"learning_rate": 0.01, "use_cpu": True, "disable_tqdm": True}
    return Trainer(
        model,
        TrainingArguments(out, **settings | arguments),
        NiaqueCollator(processor, "yields", LEVELS),
        train_dataset=dataset or NiaqueDataset(processor, TRAIN, table="yields"),
        eval_dataset=NiaqueDataset(processor, TEST, table="yields"),
    )


@pytest.mark.slow
def test_it_learns_evaluates_and_saves_a_folder_that_lprm_uses(run, cli, tmp_path):
    trainer = trainer_of(*with_yields(run / "model"), tmp_path, eval_strategy="steps", eval_steps=50, save_steps=50)
    trainer.train()
    trainer.save_model(tmp_path / "model")
    loaded = NiaqueRegressor.from_pretrained(tmp_path / "model", table="yields")
    crps = loaded.predict_dist(TEST).crps(TEST.crop).mean()
    assert crps < 1.1 / np.sqrt(np.pi)  # within a tenth of the true distribution's
    scale = loaded.processor_.table("yields").target.scale
    assert 2 * trainer.evaluate()["eval_loss"] * scale == pytest.approx(crps, rel=0.01)

    predictions = trainer.predict(NiaqueDataset(loaded.processor_, TEST[["rain", "soil"]], table="yields")).predictions
    expected = loaded.predict_quantiles(TEST, LEVELS)
    np.testing.assert_allclose(loaded.processor_.restore(predictions, "yields"), expected, atol=1e-4)
    TEST.to_csv(file := tmp_path / "test.csv", index=False)
    assert len(cli("predict", tmp_path / "checkpoint-50", file, "--table", "yields")[1].splitlines()) == 501
    assert cli("publish", tmp_path / "model", "me/yields", "--dry-run")[0] == 0
    assert np.isfinite(loaded.recalibrate(TEST, TEST.crop).predict(TEST)).all()


@pytest.mark.slow
@pytest.mark.parametrize("lora", [False, True])
def test_a_resumed_run_ends_with_the_same_weights(lora, run, tmp_path):
    def train(out, checkpoint=None):
        model, processor = with_yields(run / "model")
        if lora:
            model = get_peft_model(model, LoraConfig(r=2, target_modules="all-linear", modules_to_save=["embedding"]))
        trainer = trainer_of(model, processor, out, max_steps=12, save_steps=5)
        first = trainer.evaluate()["eval_loss"]
        trainer.train(checkpoint)
        assert trainer.evaluate()["eval_loss"] < 0.9 * first
        return model.state_dict()

    whole = train(tmp_path / "whole")
    torch.testing.assert_close(train(tmp_path / "again", str(tmp_path / "whole/checkpoint-5")), whole, rtol=0, atol=0)


@pytest.mark.slow
def test_raw_rows_train_as_parsed_ones_do(run, tmp_path):
    def weights(dataset=None, **arguments):
        model, processor = with_yields(run / "model")
        trainer_of(model, processor, tmp_path, dataset, max_steps=2, **arguments).train()
        return model.state_dict()

    raw = weights(datasets.Dataset.from_pandas(TRAIN), remove_unused_columns=False)
    torch.testing.assert_close(raw, weights(), rtol=0, atol=0)
    with pytest.raises(LprmError, match="remove_unused_columns=False"):
        weights(TRAIN.to_dict("records"))


def test_a_batch_of_two_tables_has_the_weighted_loss_of_its_rows(run):
    model, processor = with_yields(run / "model")
    known = houses(3).rename(columns={"price": "target"})
    rows = NiaqueDataset(processor, TRAIN[:2], table="yields", sample_weight=[1, 3])
    rows += NiaqueDataset(processor, known, table="houses")
    alone = [processor(TRAIN[i : i + 1], "yields") for i in range(2)]
    alone += [processor(known[i : i + 1], "houses") for i in range(3)]
    expected = np.mean([model(**inputs).loss.item() for inputs in alone] * np.array([0.5, 1.5, 1, 1, 1]))
    batch = NiaqueCollator(processor)([rows[i] for i in (0, 2, 3, 1, 4)])
    assert model(**batch).loss.item() == pytest.approx(expected, rel=1e-5)


def test_the_known_tables_answer_as_before(run, saved):
    gaps = houses(40).assign(rooms=np.nan, **{"Living area": [np.nan, 900.0] * 20}).drop(columns="price")
    gaps.loc[0, "rooms"] = 2
    for folder in (run / "model", saved):
        old = Bundle.load(folder)
        old.model.set_decoder_levels(41)
        model, processor = add_table(old.model, old.processor, "flats", gaps, houses(40).price, like="houses")
        before, after = (
            Predictor(*pair, "houses").predict(gaps) for pair in ((old.model, old.processor), (model, processor))
        )
        np.testing.assert_allclose(after.quantiles(LEVELS), before.quantiles(LEVELS), rtol=1e-5)
        for name in ("houses", "flats"):  # what the absence of a cell adds belongs to the old table alone
            direct = processor.restore(model(**processor(gaps, name), quantiles=LEVELS).quantiles, name)
            np.testing.assert_allclose(
                direct, Predictor(model, processor, name).predict(gaps).quantiles(LEVELS), rtol=1e-4
            )
    assert old.model.absent_spread.any()


def test_only_like_starts_a_table_from_the_columns_of_another(saved):
    old, frame = Bundle.load(saved), houses(200, seed=3)
    X = frame.drop(columns="price")
    expected = old.model.embed(**old.processor(X))
    for like, keep_others in (("houses", True), ("houses", False), (None, True)):
        model, processor = add_table(
            old.model, old.processor, "flats", X, frame.price, like=like, keep_others=keep_others
        )
        assert list(processor.tables) == ["houses"] * keep_others + ["flats"]
        assert torch.allclose(model.embed(**processor(X, "flats")), expected, atol=1e-5) == bool(like)
        if keep_others:  # they are copies, so training them leaves the other table's alone
            own, others = (set(processor(X, name)["variable_ids"].tolist()) for name in ("flats", "houses"))
            assert not own & others


def test_rows_on_a_point_mass_that_is_kept_apart_are_not_learned(saved):
    processor, frame = AutoProcessor.from_pretrained(saved), houses(4).assign(price=[0, 1e5, 0, 2e5])
    table = processor.table()
    processor = processor.with_changed(
        [table.model_copy(update={"target": table.target.model_copy(update={"apart": [0]})})]
    )
    batch = NiaqueCollator(processor)(list(NiaqueDataset(processor, frame)))
    assert batch["labels"].isnan().tolist() == [True, False, True, False]


def test_what_cannot_be_added(saved, run):
    old, context, X = Bundle.load(saved), Bundle.load("default"), TRAIN[["rain"]]
    for (model, processor), name, y, words in (
        ((old.model, old.processor), "houses", TRAIN.crop, "already has"),
        ((old.model, Bundle.load(run / "model").processor), "new", TRAIN.crop, "another model"),
        ((context.model, context.processor), "new", TRAIN.crop, "NiaqueContextRegressor"),
        ((old.model, old.processor), "new", TRAIN.soil, "not numeric"),
        ((old.model, old.processor), "new", TRAIN.crop * np.nan, "at least 2 rows"),
    ):
        with pytest.raises(LprmError, match=words):
            add_table(model, processor, name, X, y)
    with pytest.warns(LprmWarning, match="No column has the name"):
        add_table(old.model, old.processor, "new", X, TRAIN.crop, like="houses")
