"""The zoo competes: candidates are tried on the user's own samples, and the best is kept."""
