"""From a recipe and its data to trained weights."""
