"""Decoding a picture, and bringing it to a network's size."""
