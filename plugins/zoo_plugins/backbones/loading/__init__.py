"""Finding, downloading and loading a backbone's weights."""
