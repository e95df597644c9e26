"""A classifier's results as sentences, charts and sections of the page."""
