"""A made-up panel whose truth is known."""

import numpy as np
import pandas as pd

NOISE, OFFER = 0.03, 0.3  # in logs


def shops(n_shops=12, n_months=72, seed=0):
    """Monthly sales from 2015. The shops differ a thousandfold in size, and in their growth and their season."""
    random, months = np.random.default_rng(seed), np.arange(n_months)
    sizes, growth = np.geomspace(10, 10_000, n_shops)[:, None], np.linspace(-0.01, 0.015, n_shops)[:, None]
    season = 0.25 * np.sin(2 * np.pi * (months + random.integers(12, size=(n_shops, 1))) / 12)
    on_offer = random.random((n_shops, n_months)) < 0.2
    logs = growth * months + season + OFFER * on_offer + NOISE * random.normal(size=on_offer.shape)
    return pd.DataFrame(
        {
            "shop": np.repeat([f"shop {index:02}" for index in range(n_shops)], n_months),
            "month": np.tile(pd.date_range("2015", periods=n_months, freq="MS"), n_shops),
            "on offer": on_offer.ravel(),
            "sales": (sizes * np.exp(logs)).ravel(),
        }
    )
