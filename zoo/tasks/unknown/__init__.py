"""Tells samples that are unlike the training data, for the file's `unknown` output."""
