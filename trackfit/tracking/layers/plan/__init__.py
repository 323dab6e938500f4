"""The plan of the search in one detector, which is made once."""
