"""What labelling tools export."""
