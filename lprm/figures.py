"""Formatting numbers for people: four significant digits, or a whole number with thousands separators."""

import math


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def amount(value: float, scale: float, signed: bool = False) -> str:
    """With the decimals that give `scale` three digits, so that the amounts in a column can be seen to add up."""
    sign = "+" if signed else ""
    if not 1e-6 <= scale < 1e15:
        return f"{value:{sign}.4g}"
    decimals = max(0, 2 - math.floor(math.log10(scale)))
    return f"{value:{sign},.{decimals}f}" if round(value, decimals) else "0"
