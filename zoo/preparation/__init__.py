"""From DATA to audited samples in their splits. Nothing here imports torch."""
