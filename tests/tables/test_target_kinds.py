import numpy as np
import pytest

from lprm import LprmError
from lprm.tables.target_kinds import describe_target
from lprm.tables.targets import fit_target

RANDOM = np.random.default_rng(0)
NORMAL, UNIFORM = RANDOM.normal(size=600), RANDOM.random(600)


def described(values, kind="auto", others=()):
    values = np.asarray(values, float)
    return describe_target(fit_target("y", values), values, np.array(others, float), kind)


@pytest.mark.parametrize(
    ("values", "kind", "support"),
    [
        (NORMAL, "continuous", (None, None)),
        (50 + 10 * NORMAL, "continuous", (0, None)),
        ((5000 + 900 * NORMAL).round(), "continuous", (0, None)),
        (36 + np.exp(NORMAL) / 3, "continuous", (0, None)),
        (np.arange(60), "continuous", (0, None)),
        (RANDOM.integers(-3, 4, 600), "continuous", (None, None)),
        (np.exp(NORMAL), "amount", (0, None)),
        ((UNIFORM < 0.07) * np.exp(7 + NORMAL).round(), "amount", (0, None)),
        (RANDOM.poisson(0.3, 600), "count", (0, None)),
        (RANDOM.poisson(100, 600), "count", (0, None)),
        (RANDOM.integers(1, 6, 600), "count", (1, 5)),
        (UNIFORM < 0.5, "count", (0, 1)),
    ],
)
def test_the_kind_is_inferred(values, kind, support):
    target = described(values)
    assert (target.kind, target.support) == (kind, support)
    label_map, values = target.label_map(), np.asarray(values, float)
    np.testing.assert_allclose(label_map.targets(label_map.labels(values)), values, atol=1e-9)
    if kind == "continuous":
        np.testing.assert_array_equal(label_map.labels(values), (values - target.center) / target.scale)


def test_the_labels_of_an_amount_do_not_depend_on_its_unit():
    values = (UNIFORM < 0.5) * np.exp(NORMAL)
    in_euros, in_cents = (described(unit * values).label_map().labels(unit * values) for unit in (1, 100))
    np.testing.assert_allclose(in_euros, in_cents, atol=1e-9)


def test_validation_targets_stay_possible():
    ratings = RANDOM.integers(1, 6, 600)
    assert described(ratings, others=[0, 6]).support == (0, None)
    assert described(ratings, others=[2.5]).kind == described(ratings, others=[-1]).kind == "continuous"


def test_a_stated_kind_is_obeyed_or_refused():
    assert described(RANDOM.poisson(2, 100), "continuous").label_map().low == -np.inf
    assert described(np.arange(600) * 7, "count").label_map().integer
    for values, kind, words in (
        (NORMAL, "amount", "negative"),
        (UNIFORM, "count", "fractions"),
        (NORMAL, "cont", "cont"),
    ):
        with pytest.raises(LprmError, match=words):
            described(values, kind)


@pytest.mark.parametrize("kind", ["count", "amount"])
def test_a_label_that_moves_within_its_room_keeps_its_target(kind):
    random = np.random.default_rng(0)
    values = (random.random(300) < 0.5) * random.poisson(25, 300).astype(float)
    label_map = describe_target(fit_target("y", values), values, values[:0], kind).label_map()
    labels, room = label_map.labels(values), label_map.room(values)
    for share in (-0.99, 0.99):
        np.testing.assert_allclose(label_map.targets(labels + share * room), values)
    assert room[values == 0].min() > 0.2 and (room[values > 0] > 1e-9).all() == (kind == "count")
