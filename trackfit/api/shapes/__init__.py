"""Shapes and centres, in one set of points or in each of many events."""
