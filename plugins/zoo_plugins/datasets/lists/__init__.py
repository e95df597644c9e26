"""Lists of pictures, and tables of numbers."""
