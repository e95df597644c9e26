"""Finds parts that are not normal, having seen only good ones."""
