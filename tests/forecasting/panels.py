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


def holidays(days):
    """Christmas Day, the fourth Thursday of November, the last Monday of May and Good Friday."""
    good_fridays = [pd.Timestamp(year, 1, 1) + pd.offsets.Easter() - pd.Timedelta(days=2) for year in set(days.year)]
    return (
        ((days.month == 12) & (days.day == 25))
        | ((days.month == 11) & (days.day_of_week == 3) & ((days.day - 1) // 7 == 3))
        | ((days.month == 5) & (days.day_of_week == 0) & (days.day > 24))
        | days.isin(good_fridays)
    )


def daily_shops(drops=(0.6, 0.6, 0.3, 0.0), seed=0):
    """Daily sales from 2016 to 2020. On `holidays`, each shop loses its own share of them."""
    random, days = np.random.default_rng(seed), pd.date_range("2016", "2020-12-31")
    usual = 100 * np.exp(2e-4 * np.arange(len(days)) + 0.3 * (days.day_of_week == 5))
    expected = usual * (1 - np.outer(drops, holidays(days)))
    return pd.DataFrame(
        {
            "shop": np.repeat([f"shop {index}" for index in range(len(drops))], len(days)),
            "day": np.tile(days, len(drops)),
            "expected": expected.ravel(),
            "sales": (expected * np.exp(NOISE * random.normal(size=expected.shape))).ravel(),
        }
    )
