"""From a recipe to a candidate: its network, its preprocessing and its settings."""
