"""The HTML page. Each task supplies its own sections."""
