"""Layers, edits and settings as plain data. Importing them needs no torch."""
