"""The last steps of training, and the run that surrounds all the steps."""
