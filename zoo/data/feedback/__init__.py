"""What comes back from `predict` and `review`: lists of answers, sorted folders and corrections."""
