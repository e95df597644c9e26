"""Samples, and all that happens to them before a network sees them. Nothing here imports torch."""
