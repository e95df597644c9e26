"""What each of `GraphBuilder`'s methods does to a graph."""
