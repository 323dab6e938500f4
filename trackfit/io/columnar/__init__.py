"""Files that keep each column apart."""
