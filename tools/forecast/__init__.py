"""The rolling-origin benchmark of forecasts."""
