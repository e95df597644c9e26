"""Folders of pictures, and archives of them."""
