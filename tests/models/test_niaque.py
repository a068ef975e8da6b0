import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm
from transformers import AutoConfig, AutoModel

from lprm import LprmError, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from lprm.tables.fitting import fit_table
from lprm.tables.targets import fit_target
from lprm.training.recipe import ModelSettings
from lprm.training.starting import carry_over, new_model
from tests.helpers import houses

FULL = houses(60)
FRAME = FULL.astype({"garden": object}).mask(np.random.default_rng(0).random((60, 6)) < 0.3)
FRAME.iloc[0] = None
TABLE = fit_table("houses", FULL.drop(columns="price"), fit_target("price", FULL.price.to_numpy()))


def build(**settings):
    processor = NiaqueProcessor([TABLE], settings.get("embedding", "tuned"))
    model = new_model(ModelSettings(width=12, embedding_size=5, **settings), processor, 0).eval()
    for parameter in model.parameters():  # so that nothing is hidden by starting at zero
        parameter.data += 0.1 * torch.randn(parameter.shape, generator=torch.Generator().manual_seed(1))
    return model, processor


def padded_tokens(embedding, inputs):
    """The token's formula, one token at a time."""
    rows = [[torch.cat([embedding.weight[t], torch.zeros(0 if embedding.tuned else 1)])] for t in inputs["table_ids"]]
    names = ("row_ids", "variable_ids", "category_ids", "values", "ranks")
    for row, variable, category, z, rank in zip(*(inputs[name] for name in names), strict=True):
        e, *own = embedding.weight[embedding.first_variable :].split(embedding.span)[variable]
        if category >= 0:
            e = e + embedding.weight[embedding.first_category + category]
        elif embedding.tuned:
            a, c, *knots = own
            tent = (1 - (rank * (len(knots) - 1) - torch.arange(len(knots))).abs()).clamp(min=0)
            e = e + z * a + (2 * rank - 1) * c + tent @ torch.stack(knots)
        rows[row].append(e if embedding.tuned else torch.cat([e, z[None]]))
    tokens = torch.nn.utils.rnn.pad_sequence([torch.stack(row) for row in rows], batch_first=True)
    return tokens, (torch.arange(tokens.shape[1]) < torch.tensor([len(row) for row in rows])[:, None])[..., None]


def padded_encoder(encoder, x, mask):
    p = b = 0
    for r, block in enumerate(encoder.blocks, 1):
        if r > 1:
            x = torch.relu(b - p[:, None] / (r - 1))
        h = x
        for layer in block.layers:
            h = torch.relu(layer(h))
        if block.skip is not None:
            b = torch.relu(block.skip(x) + h)
        p = p + (block.output(h) * mask).sum(1) / mask.sum(1)
    return p


def plain_decoder(head, b, q):
    f = 0
    for block in head.blocks:
        gamma, beta = block.film(torch.tensor([2 * q - 1, norm.ppf(q) / 2] if head.probit else [q]).float()).chunk(2)
        h = (1 + gamma) * torch.relu(block.input(b)) + beta
        for layer in block.layers:
            h = torch.relu(layer(h))
        if block.skip is not None:
            b = torch.relu(block.skip(b) + h)
        f = f + block.output(h)
    return head.readout(f)[:, 0]


@pytest.mark.parametrize("embedding", ["tuned", "paper"])
@pytest.mark.parametrize(("n_blocks", "n_layers"), [(1, 2), (2, 1), (4, 2)])
def test_the_packed_network_equals_the_padded_equations(embedding, n_blocks, n_layers):
    model, processor = build(embedding=embedding, n_blocks=n_blocks, n_layers=n_layers, probit_levels=n_layers == 1)
    network, inputs = model.members[0], processor(FRAME)
    expected = padded_encoder(network.encoder, *padded_tokens(network.embedding, inputs))
    features = network(**{key: value for key, value in inputs.items() if key not in ("labels", "weights")})
    torch.testing.assert_close(features, expected, rtol=1e-4, atol=1e-4)
    errors = (inputs["labels"] - plain_decoder(network.head, expected, 0.8))[~inputs["labels"].isnan()]
    pinball = torch.maximum(0.8 * errors, -0.2 * errors).mean()
    torch.testing.assert_close(model(**inputs, quantiles=[0.8]).loss, pinball, rtol=1e-4, atol=1e-5)


def test_the_order_of_tokens_does_not_matter():
    model, processor = build()
    inputs = processor(FRAME.drop(columns="price"))
    order = torch.randperm(len(inputs["row_ids"]), generator=torch.Generator().manual_seed(0))
    shuffled = {key: value if key == "table_ids" else value[order] for key, value in inputs.items()}
    torch.testing.assert_close(model(**shuffled, quantiles=0.3).quantiles, model(**inputs, quantiles=0.3).quantiles)


def test_known_conditional_quantiles_are_recovered():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.uniform(0, 1, 8000), "skewed": random.random(8000) < 0.5})

    def truth(rows, q):
        shape = np.where(rows.skewed.to_numpy()[:, None], -np.log(1 - q), norm.ppf(q))
        return np.sin(5 * rows.x.to_numpy()[:, None]) + (0.2 + 0.5 * rows.x.to_numpy()[:, None]) * shape

    y = truth(frame, random.random((8000, 1)))[:, 0]
    model = NiaqueRegressor(None, n_members=2, max_steps=600, calibrate=False).fit(frame, y)
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    assert np.abs(model.predict_quantiles(frame[:1000], levels) - truth(frame[:1000], levels)).mean() < 0.05 * y.std()


def test_a_reloaded_model_predicts_identically_also_through_the_auto_classes(tmp_path):
    model, processor = build(n_members=2)
    model.calibration *= 1.3
    model.save_pretrained(tmp_path)
    assert AutoConfig.from_pretrained(tmp_path).n_members == 2
    expected = model(**processor(FRAME), quantiles=[0.1, 0.9])
    for loader in (NiaqueModel, AutoModel):
        output = loader.from_pretrained(tmp_path)(**processor(FRAME), quantiles=np.array([0.1, 0.9]))
        assert torch.equal(output.quantiles, expected.quantiles) and output.loss == expected.loss
    with pytest.raises(LprmError, match="between 0 and 1"):
        model(**processor(FRAME), quantiles=[95])


def test_new_tables_leave_the_answers_for_old_ones_alone():
    model, processor = build()
    grown = processor.with_tables([fit_table("other", houses(30, 1).add_prefix("_x"), TABLE.target), TABLE])
    bigger = carry_over(model, processor, grown, seed=3).eval()
    assert torch.equal(bigger(**grown(FRAME, "houses")).grid, model(**processor(FRAME)).grid)


def test_the_network_trains_in_half_precision_weights():
    """DeepSpeed's fp16 at ZeRO stages 1 to 3 casts the whole model."""
    model, processor = build()
    expected = model.train()(**processor(FRAME)).loss
    loss = model.half()(**processor(FRAME)).loss
    loss.backward()
    assert loss.dtype == torch.float32 and loss.item() == pytest.approx(expected.item(), rel=0.01)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
