"""The model folder. No other package knows its files."""
