"""What a run means for its user, in plain sentences, and what to do next. Nothing here imports torch."""
