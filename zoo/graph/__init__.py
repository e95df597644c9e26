"""Networks as graphs of named vertices, and surgery on them."""
