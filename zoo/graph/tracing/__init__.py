"""From any PyTorch module to a graph."""
