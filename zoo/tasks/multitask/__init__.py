"""Several named outputs, each with a column and a task of its own."""
