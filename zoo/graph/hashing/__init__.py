"""Hashes of networks, which key the feature cache."""
