"""From a recipe to a fitted network."""
