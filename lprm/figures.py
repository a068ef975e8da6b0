"""Formatting numbers for people: four significant digits, or a whole number with thousands separators."""


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
