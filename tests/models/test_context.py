"""The in-context model's mathematics, against autograd, SciPy and brute force."""

import numpy as np
import pytest
import torch
from scipy import stats

from lprm.corpus.sampling.context_episodes import ContextEpisodes
from lprm.distributions.grid import INNER
from lprm.models.context import table as tables
from lprm.models.context.design import Design
from lprm.models.context.features import ColumnEncoder
from lprm.models.context.imputation import pool_quantiles
from lprm.models.context.inversion import JITTERS, Inverted
from lprm.models.context.kernel import Covariance, matrix_and_distances, prior_variances
from lprm.models.context.modeling import NiaqueContextModel
from lprm.models.context.network import Context
from lprm.models.context.process import Likelihood, Process
from lprm.models.context.rows import ContextRows, find_settings
from lprm.models.context.settings import NOISE, ROUGH, SETTING_RANGE, SMOOTH, Settings, n_settings
from lprm.models.context.variables import MOST_VARIABLES, with_own_settings
from lprm.models.context.warps import Warps, n_warps

N_WARPS = n_warps(is_rich=True)


@pytest.fixture(scope="module")
def network():
    return NiaqueContextModel.from_pretrained("default-context").network


def random_context(seed, n_rows=30, n_columns=4):
    """An odd seed gives a rich process, and an even one a plain process."""
    episodes = ContextEpisodes(seed, n_rows, 1, n_columns)
    cells, is_category, targets = (torch.from_numpy(x)[None] for x in episodes.episode(0, n_rows - 1, n_columns))
    generator, is_rich = torch.Generator().manual_seed(seed), bool(seed % 2)
    of_column, of_table = n_settings(is_rich)
    shapes = [(1, n_columns, of_column), (1, of_table), *[(1, n_columns, n_columns)] * is_rich]
    settings = Settings(*(torch.randn(shape, generator=generator).double() - 1 for shape in shapes))
    weights = 0.5 + torch.rand(targets.shape, generator=generator).double()
    return context_of(cells, is_category, targets, weights), settings


def context_of(cells, is_category, targets, weights):
    encoder = ColumnEncoder(cells, is_category)
    return Context(encoder, encoder(cells), Warps(targets, weights, N_WARPS), weights)


def noiseless_context(n_rows):
    cells = torch.rand(1, n_rows, 2, generator=torch.Generator().manual_seed(0)).double()
    return context_of(cells, torch.zeros(1, 2, dtype=torch.bool), cells.sum(dim=2), torch.ones(1, n_rows).double())


def process_of(context, settings, rows=slice(None)):
    design = Design.of(context.features.rows(rows), settings)
    covariance = matrix_and_distances(design, design, settings.table)
    return Process(design, settings, covariance, context.warps.views[:, rows], 1 / context.weights[:, rows])


def tuned(network, rows, is_rich=True, n_steps=50):
    return find_settings(network, rows, np.arange(len(rows.labels)), is_rich, n_steps, np.random.default_rng(0))


def error(quantiles, labels):
    return (quantiles[:, len(INNER) // 2] - labels).abs().mean()


def smooth_rows(n_rows, seed=0):
    cells = torch.rand(n_rows, 3, generator=torch.Generator().manual_seed(seed)).double()
    labels = (4 * cells[:, 0] * cells[:, 1]).sin() + 0.05 * torch.from_numpy(
        stats.norm.rvs(size=n_rows, random_state=seed)
    )
    return ContextRows(cells, labels, torch.ones_like(labels), torch.zeros(3, dtype=torch.bool))


@pytest.mark.parametrize("seed", range(4))
def test_the_evidence_is_a_normal_density_and_its_gradient_is_autograds(seed):
    context, settings = random_context(seed)
    likelihood = Likelihood(context.features, settings, context.warps.views, 1 / context.weights)
    tensors, view = [part.requires_grad_() for part in settings.tensors()], context.warps.views[0, :, 2]
    design = Design.of(context.features, settings)
    matrix = Covariance(design, design, settings.table).matrix[0]
    noise = settings.table[0, NOISE].exp() / context.weights[0] + JITTERS[0] * matrix.diagonal()
    covariance = (matrix + noise.diag()) * likelihood.scales[0, 2]
    density = torch.distributions.MultivariateNormal(0 * view, (covariance + covariance.T) / 2).log_prob(view)

    evidence = len(view) * (likelihood.evidence(torch.zeros(1, N_WARPS))[0, 2] - (1 + np.log(2 * np.pi)) / 2)
    assert evidence.item() == pytest.approx(density.item())
    gradient = likelihood.gradient(torch.eye(N_WARPS).double()[[2]])
    torch.testing.assert_close(gradient.tensors(), list(torch.autograd.grad(density, tensors)), atol=1e-6, rtol=1e-6)


def test_the_gradient_holds_where_the_jitter_is_the_only_noise():
    context = noiseless_context(200)
    table = torch.tensor([[16.0, -16, -16, -16, -16]]).double()
    columns, step = torch.full((1, 2, 12), -6.0).double(), 0.1 * torch.eye(5).double()[0]
    (low, _), (_, gradient), (high, _) = (context.evidence(Settings(columns, table + k * step)) for k in (-1, 0, 1))
    # Within half a nat, since the warps are averaged in one and not in the other. Leaving the jitter out gives dozens.
    assert gradient.table[0, 0].item() == pytest.approx((high - low).item() / 0.2, abs=0.5)


def test_the_inverse_has_the_gradient_of_torchs_and_survives_a_matrix_that_rounding_has_spoiled():
    generator = torch.Generator().manual_seed(0)
    roots, noise = (torch.rand(shape, generator=generator).double().requires_grad_() for shape in [(2, 5, 3), (2, 5)])
    ours = Inverted(roots @ roots.mT, noise).whole
    theirs = torch.linalg.inv(roots @ roots.mT + noise.diag_embed())
    gradients = [torch.autograd.grad(own[:, 0].square().sum(), [roots, noise]) for own in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-5)

    spoiled = torch.stack([torch.eye(3), torch.ones(3, 3) - 1e-6 * torch.eye(3)]).double()
    inverted = Inverted(spoiled, torch.zeros(2, 3).double(), whole=True)
    assert inverted.whole.isfinite().all() and inverted.noise[0].max() < 1e-8 < 1e-6 < inverted.noise[1].min()


@pytest.mark.parametrize("seed", range(4))
def test_leaving_one_out_equals_solving_without_that_row(seed):
    context, settings = random_context(seed)
    whole = process_of(context, settings).leave_one_out()
    for row in (0, 17):
        others = torch.arange(30) != row
        alone = process_of(context, settings, others).predict(context.features.rows(~others))
        torch.testing.assert_close(alone.means[:, 0], whole.means[:, row])
        torch.testing.assert_close(alone.variances[:, 0], whole.variances[:, row], atol=1e-6, rtol=1e-6)
    design = Design.of(context.features, settings)
    diagonal = Covariance(design, design, settings.table).matrix.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(prior_variances(design, settings.table), diagonal)


def test_without_noise_a_new_row_is_no_less_certain_than_one_that_is_left_out():
    context = noiseless_context(600)
    columns = torch.full((1, 2, 12), -16.0).double()
    columns[..., 5] = 8  # a straight line with a huge variance, as the search finds for such a table
    process = process_of(context, Settings(columns, torch.tensor([[0.0, -16, -16, 0, -16]]).double()), slice(500))
    new = process.predict(context.features.rows(slice(500, None))).variances
    assert new.median().item() == pytest.approx(process.leave_one_out().variances.median().item(), rel=0.5)


@pytest.mark.parametrize("seed", range(4))
def test_each_warp_is_inverted(seed):
    warps = random_context(seed)[0].warps
    restored = warps.invert(warps.views[..., :N_WARPS, None])[..., 0]
    torch.testing.assert_close(restored, warps.targets[..., None].expand_as(restored))


def test_pooled_quantiles_are_those_of_the_mixture():
    means = np.array([-1.0, 0.0, 0.5, 3.0])
    pooled = pool_quantiles(torch.from_numpy(means[:, None] + INNER)[None])[0].numpy()
    np.testing.assert_allclose(stats.norm.cdf(pooled[:, None] - means).mean(axis=1), stats.norm.cdf(INNER), atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_the_rough_gradient_is_close_and_is_exact_without_noise(seed):
    context, settings = random_context(seed, 120)
    rough, exact = (context.evidence(settings, rough)[1].columns for rough in (True, False))
    assert 0 < (rough - exact).norm() < 0.01 * exact.norm()
    settings.table[:, NOISE] = -12
    assert torch.equal(*(context.evidence(settings, rough)[1].columns for rough in (True, False)))


def test_screening_keeps_a_weak_column_among_copies_of_a_strong_one():
    random = np.random.default_rng(0)
    strong, weak = random.normal(size=(2, 400))
    copies = strong[:, None] + 0.1 * random.normal(size=(400, 80))
    variables = np.column_stack([copies, random.normal(size=(400, 419)), weak])
    kept = with_own_settings(variables, np.zeros(500, bool), 3 * strong + weak)
    assert len(kept) == MOST_VARIABLES - 1 and 499 in kept and kept.min() < 80


def test_screening_does_not_pick_the_noise_that_fits_best():
    random = np.random.default_rng(0)
    noise, labels = random.integers(2, size=(50, 500)).astype(float), random.normal(size=50)
    kept = noise[:, with_own_settings(noise, np.zeros(500, bool), labels)]
    assert 50 * np.mean(np.corrcoef(labels, kept.T)[0, 1:] ** 2) < 2  # 1 for any 48, and 4 for the best 48


def test_a_left_skew_is_undone_as_well_as_a_right_one():
    normal = torch.special.ndtri((torch.arange(200).double()[None] + 0.5) / 200)

    def best_correlation(targets):
        views = Warps(targets, torch.ones_like(targets), N_WARPS).views[0, :, :N_WARPS]
        return torch.corrcoef(torch.cat([normal, views.T]))[0, 1:].abs().max().item()

    assert best_correlation(-normal.exp()) == pytest.approx(best_correlation(normal.exp()), abs=1e-3)
    assert best_correlation(-normal.exp()) > 0.995


def test_an_untuned_rich_process_is_the_plain_one_that_pretraining_saw(network):
    cells = torch.from_numpy(np.random.default_rng(0).random((250, 3)))
    labels = cells[:, 0] * cells[:, 1] + cells[:, 2] ** 2
    rows = ContextRows(cells[:50], labels[:50], torch.ones(50).double(), torch.zeros(3, dtype=torch.bool))
    plain, rich = (
        tables.SolvedTable(network, rows, tuned(network, rows, is_rich, n_steps=0)).predict(cells[50:])
        for is_rich in (False, True)
    )
    assert float(error(rich, labels[50:]) / error(plain, labels[50:])) == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_a_rich_process_follows_a_sum_of_columns(network):
    """To a plain process, a wave along the diagonal is rough in every column."""
    random = np.random.default_rng(0)
    cells = random.random((1_000, 5))
    labels = np.sin(3 * cells.sum(axis=1)) + random.normal(0, 0.1, 1_000)
    cells, labels = torch.from_numpy(cells), torch.from_numpy(labels)
    rows = ContextRows(cells[:500], labels[:500], torch.ones(500).double(), torch.zeros(5, dtype=torch.bool))
    plain, rich = (
        error(tables.SolvedTable(network, rows, tuned(network, rows, is_rich)).predict(cells[500:]), labels[500:])
        for is_rich in (False, True)
    )
    assert rich < 0.8 * plain and rich < 0.095  # the noise alone gives 0.08


@pytest.mark.parametrize("switched_off", [SMOOTH, ROUGH])
def test_a_sum_of_columns_draws_the_mixing_whichever_distance_is_switched_off(switched_off):
    cells = torch.rand(1, 150, 3, generator=torch.Generator().manual_seed(0)).double()
    labels = (4 * (cells[..., 0] + cells[..., 1])).sin()
    context = context_of(cells, torch.zeros(1, 3, dtype=torch.bool), labels, torch.ones_like(labels))
    of_column, of_table = n_settings(is_rich=True)
    settings = Settings(*(torch.zeros(shape).double() for shape in ((1, 3, of_column), (1, of_table), (1, 3, 3))))
    settings.table[:, NOISE], settings.table[:, switched_off] = -3, SETTING_RANGE[0]
    [pulls] = context.evidence(settings)[1].mixing
    assert pulls[0, 1] > 0.1 and pulls[0, 1] > 3 * pulls[:2, 2].abs().max()


def test_rows_that_the_search_may_not_see_have_no_say_in_the_settings(network):
    rows = smooth_rows(80)
    changed = rows._replace(labels=torch.cat([rows.labels[:60], -rows.labels[60:]]))
    first, second = (
        find_settings(network, own, np.arange(60), True, 3, np.random.default_rng(0)) for own in (rows, changed)
    )
    torch.testing.assert_close(first.settings, second.settings, atol=0, rtol=0)
    assert not torch.equal(
        tuned(network, rows, n_steps=3).settings.table, tuned(network, changed, n_steps=3).settings.table
    )


@pytest.mark.slow
def test_neighbourhoods_answer_nearly_as_well_as_one_solve(network, monkeypatch):
    rows, new = smooth_rows(300), smooth_rows(200, seed=1)
    found = tuned(network, rows, n_steps=10)
    whole = tables.SolvedTable(network, rows, found)
    for limit in ("WHOLE_ROWS", "NEIGHBOURHOOD_ROWS"):
        monkeypatch.setattr(tables, limit, 120)
    split = tables.SolvedTable(network, rows, found)

    assert len(split.solutions) == 5
    assert error(split.predict(new.cells), new.labels) < 1.15 * error(whole.predict(new.cells), new.labels)
    # Noise alone gives an error of 0.04. Answers that had seen their own rows would do better.
    assert 0.038 < error(split.leave_one_out(torch.arange(300), True), rows.labels) < 0.055


def test_the_diagonal_and_products_of_an_inverse_need_no_whole_one(monkeypatch):
    monkeypatch.setattr("lprm.models.context.inversion._BLOCK", 4)
    roots, columns = torch.randn(2, 2, 10, 10, generator=torch.Generator().manual_seed(0)).double()
    inverted = Inverted(roots @ roots.mT, torch.ones(2, 10).double())
    truth = torch.linalg.inv(roots @ roots.mT + torch.eye(10))
    assert inverted.whole is None
    torch.testing.assert_close(inverted.diagonal(), truth.diagonal(dim1=1, dim2=2))
    torch.testing.assert_close(inverted.times(columns), truth @ columns)


def test_a_kernel_that_is_mirrored_in_chunks_is_the_whole_one(monkeypatch):
    monkeypatch.setattr("lprm.models.context.kernel._CHUNK_CELLS", 7 * 30)
    context, settings = random_context(1)
    design = Design.of(context.features, settings)
    whole = Covariance(design, design, settings.table)
    mirrored = matrix_and_distances(design, design, settings.table)
    torch.testing.assert_close(mirrored, (whole.matrix, whole.mean_distance()), atol=1e-5, rtol=1e-6)
