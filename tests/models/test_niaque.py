import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm
from transformers import AutoConfig, AutoModel

from lprm import LprmError, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from lprm.models.encoders import base
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.statistics import fit_table
from lprm.tables.targets import fit_target
from lprm.training.niaque.initialization import carry_over, new_model
from lprm.training.recipe import ModelSettings
from tests.helpers import houses
from tools.speed import padded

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


@pytest.mark.parametrize("embedding", ["tuned", "paper"])
@pytest.mark.parametrize(("n_blocks", "n_layers"), [(1, 2), (2, 1), (4, 2)])
def test_the_packed_network_equals_the_padded_equations(embedding, n_blocks, n_layers, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_TOKENS", 50)
    model, processor = build(embedding=embedding, n_blocks=n_blocks, n_layers=n_layers, probit_levels=n_layers == 1)
    network, inputs = model.members[0], processor(FRAME)
    expected = padded.encode(network.encoder, *padded_tokens(network.embedding, inputs))
    features = network(**{key: value for key, value in inputs.items() if key not in ("labels", "weights")})
    torch.testing.assert_close(features, expected, rtol=1e-4, atol=1e-4)
    errors = (inputs["labels"] - padded.decode(network.head, expected, torch.tensor([[0.8]]))[:, 0])[
        ~inputs["labels"].isnan()
    ]
    pinball = torch.maximum(0.8 * errors, -0.2 * errors).mean()
    loss = model(**inputs, quantiles=[0.8]).loss
    torch.testing.assert_close(loss, pinball, rtol=1e-4, atol=1e-5)
    gradients = (torch.autograd.grad(own, list(model.parameters())) for own in (loss, pinball))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_the_speed_benchmarks_padded_version_has_the_same_tokens():
    model, processor = build()
    tokens, embedding = (
        processor.tokenizer("houses")(parse_cells(FRAME, TABLE, ParseReport())),
        model.members[0].embedding,
    )
    words, mask, tables, _ = padded.collate([padded.RowWise(tokens)[row] for row in range(len(tokens))])
    expected, _ = padded_tokens(embedding, processor(FRAME))
    torch.testing.assert_close(padded.tokens_of(embedding, words, tables) * mask, expected)


@pytest.mark.parametrize("query", ["prototype", "learned"])
def test_the_transformer_ignores_padding_chunks_and_other_rows(query, monkeypatch):
    model, processor = build(encoder="transformer", query=query)
    together = model.embed(**processor(FRAME))
    alone = torch.cat([model.embed(**processor(FRAME[row : row + 1])) for row in range(8)])
    monkeypatch.setattr(base, "CHUNK_TOKENS", 50)
    torch.testing.assert_close(model.embed(**processor(FRAME)), together, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(alone, together[:8], rtol=1e-4, atol=1e-4)
    assert together.std(dim=0).min() > 1e-3


def test_an_attention_layer_is_torch_s():
    layer = build(encoder="transformer")[0].members[0].encoder.reading[0]
    theirs = torch.nn.MultiheadAttention(12, 4, bias=False, batch_first=True)
    theirs.in_proj_weight.data = torch.cat([layer.query.weight, layer.key.weight, layer.value.weight])
    theirs.out_proj.weight = layer.output.weight
    x, source = torch.randn(3, 6, 12, generator=torch.Generator().manual_seed(0)).split([1, 5], dim=1)
    present, normed = torch.arange(5) < torch.tensor([[5], [2], [1]]), layer.source_norm(source)
    read = x + theirs(layer.query_norm(x), normed, normed, key_padding_mask=~present)[0]
    torch.testing.assert_close(layer(x, source, present), read + layer.feed_forward(read))


@pytest.mark.parametrize("encoder", ["prototype", "gated", "transformer"])
def test_the_order_of_tokens_does_not_matter(encoder):
    model, processor = build(encoder=encoder)
    inputs = processor(FRAME.drop(columns="price"))
    order = torch.randperm(len(inputs["row_ids"]), generator=torch.Generator().manual_seed(0))
    shuffled = {key: value if key == "table_ids" else value[order] for key, value in inputs.items()}
    torch.testing.assert_close(model(**shuffled, quantiles=0.3).quantiles, model(**inputs, quantiles=0.3).quantiles)


@pytest.mark.slow
def test_known_conditional_quantiles_are_recovered():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.uniform(0, 1, 8000), "skewed": random.random(8000) < 0.5})

    def truth(rows, q):
        shape = np.where(rows.skewed.to_numpy()[:, None], -np.log(1 - q), norm.ppf(q))
        return np.sin(5 * rows.x.to_numpy()[:, None]) + (0.2 + 0.5 * rows.x.to_numpy()[:, None]) * shape

    y = truth(frame, random.random((8000, 1)))[:, 0]
    model = NiaqueRegressor(None, calibrate=False).fit(frame, y)
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    assert np.abs(model.predict_quantiles(frame[:1000], levels) - truth(frame[:1000], levels)).mean() < 0.07 * y.std()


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


@pytest.mark.parametrize("head", ["quantile", "bernstein", "gaussian-constant"])
def test_the_network_trains_in_half_precision_weights(head):
    """DeepSpeed's fp16 at ZeRO stages 1 to 3 casts the whole model."""
    model, processor = build(head=head)
    expected = model.train()(**processor(FRAME)).loss
    loss = model.half()(**processor(FRAME)).loss
    loss.backward()
    assert loss.dtype == torch.float32 and loss.item() == pytest.approx(expected.item(), rel=0.01)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
