"""The shapes that can be fitted: a file for each, named in `registry`."""
