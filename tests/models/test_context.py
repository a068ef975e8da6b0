"""The in-context model's mathematics, against autograd, SciPy and brute force."""

import numpy as np
import pytest
import torch
from scipy import stats

from lprm.corpus.sampling.context_episodes import ContextEpisodes
from lprm.distributions.grid import INNER
from lprm.models.context import table as tables
from lprm.models.context.features import ColumnEncoder
from lprm.models.context.imputation import pool_quantiles
from lprm.models.context.kernel import N_COLUMN_SETTINGS, N_TABLE_SETTINGS, NOISE, Covariance, Settings, prior_variances
from lprm.models.context.modeling import NiaqueContextModel
from lprm.models.context.network import Context
from lprm.models.context.process import Process
from lprm.models.context.variables import MOST_VARIABLES, with_own_settings
from lprm.models.context.warps import N_WARPS


@pytest.fixture(scope="module")
def network():
    return NiaqueContextModel.from_pretrained("default-context").network


def random_context(seed, n_rows=30, n_columns=4):
    episodes = ContextEpisodes(seed, n_rows, 1, n_columns)
    cells, is_category, targets = (torch.from_numpy(x)[None] for x in episodes.episode(0, n_rows - 1, n_columns))
    generator = torch.Generator().manual_seed(seed)
    shapes = (1, n_columns, N_COLUMN_SETTINGS), (1, N_TABLE_SETTINGS)
    settings = Settings(*(torch.randn(shape, generator=generator).double() - 1 for shape in shapes))
    weights = 0.5 + torch.rand(targets.shape, generator=generator).double()
    return Context.of(ColumnEncoder(cells, is_category), cells, targets, weights), settings


def process_of(context, settings, rows=slice(None)):
    return Process(context.design().rows(rows), context.warps.views[:, rows], settings, 1 / context.weights[:, rows])


def smooth_rows(n_rows, seed=0):
    cells = torch.rand(n_rows, 3, generator=torch.Generator().manual_seed(seed)).double()
    labels = (4 * cells[:, 0] * cells[:, 1]).sin() + 0.05 * torch.from_numpy(
        stats.norm.rvs(size=n_rows, random_state=seed)
    )
    return tables.ContextRows(cells, labels, torch.ones_like(labels), torch.zeros(3, dtype=torch.bool))


@pytest.mark.parametrize("seed", range(4))
def test_the_evidence_is_a_normal_density_and_its_gradient_is_autograds(seed):
    context, settings = random_context(seed)
    settings = Settings(*(part.requires_grad_() for part in settings))
    process, n_rows = process_of(context, settings), context.weights.shape[1]
    evidence = n_rows * process.evidence(torch.zeros(1, N_WARPS))[0, 2]

    covariance = (process.covariance.matrix[0] + process.row_noise[0].diag()) * process.scales[0, 2]
    density = stats.multivariate_normal(cov=covariance.detach()).logpdf(context.warps.views[0, :, 2])
    assert evidence.item() - n_rows * (1 + np.log(2 * np.pi)) / 2 == pytest.approx(density)

    with torch.no_grad():
        gradient = process.evidence_gradient(torch.eye(N_WARPS).double()[[2]])
    torch.testing.assert_close(tuple(gradient), torch.autograd.grad(evidence, settings), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_leaving_one_out_equals_solving_without_that_row(seed):
    context, settings = random_context(seed)
    whole, design = process_of(context, settings).leave_one_out(), context.design()
    for row in (0, 17):
        others = torch.arange(30) != row
        alone = process_of(context, settings, others).predict(design.rows(~others))
        torch.testing.assert_close(alone.means[:, 0], whole.means[:, row])
        torch.testing.assert_close(alone.variances[:, 0], whole.variances[:, row], atol=1e-6, rtol=1e-6)
    scaled = design.scaled(settings)
    diagonal = Covariance(scaled, scaled, settings).matrix.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(prior_variances(scaled, settings), diagonal)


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


def test_the_search_goes_on_while_the_evidence_rises(network):
    rows = smooth_rows(80)
    context = rows.context(rows.encoder(), slice(None))
    calls = []

    def evidence_of(settings):
        calls.append(context.evidence(settings))
        return calls[-1]

    with torch.no_grad():
        climb = network.find_settings(context)[1]
        astray = climb._replace(columns=climb.columns._replace(values=climb.columns.values - 6))
        astray.continued(evidence_of, 80, most_steps=200)
    assert 4 < len(calls) < 60 and calls[-1][0] > calls[0][0] + 20


@pytest.mark.slow
def test_neighbourhoods_answer_nearly_as_well_as_one_solve(network, monkeypatch):
    rows, new = smooth_rows(300), smooth_rows(200, seed=1)
    found = tables.find_settings(network, rows, most_rows=300)
    whole = tables.SolvedTable(network, rows, found)
    monkeypatch.setattr(tables, "SOLVED_ROWS", 120)
    split = tables.SolvedTable(network, rows, found)

    def error(quantiles, labels):
        return (quantiles[:, len(INNER) // 2] - labels).abs().mean()

    assert len(split.solutions) == 5
    assert error(split.predict(new.cells), new.labels) < 1.15 * error(whole.predict(new.cells), new.labels)
    # Noise alone gives an error of 0.04. Answers that had seen their own rows would do better.
    assert 0.038 < error(split.leave_one_out(torch.arange(300)), rows.labels) < 0.055
