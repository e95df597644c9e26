"""Any number of tags for each sample."""
