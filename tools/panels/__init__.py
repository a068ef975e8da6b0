"""The benchmark of forecasts for many series."""
