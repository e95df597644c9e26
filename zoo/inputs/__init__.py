"""What a model takes: pictures, or a table's rows."""
