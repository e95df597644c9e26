"""Metrics, plots and the HTML page."""
