"""Charts and thumbnails for the page."""
