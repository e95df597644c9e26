"""Training by minibatches."""
