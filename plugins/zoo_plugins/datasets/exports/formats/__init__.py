"""A module for each format. Each turns its files into entries, and looks at no picture."""
