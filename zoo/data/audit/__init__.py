"""One pass over the samples, which finds unreadable files, copies, related pictures and groups."""
