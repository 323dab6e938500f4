"""A description from hits alone: rival geometries, and the calibration of the best."""
