"""The times of hits: their term in the finder's gain, and the fit of each track's start time and speed."""
