"""What dataset plugins share: folders, archives, downloads, delimited text, names and numbers."""
