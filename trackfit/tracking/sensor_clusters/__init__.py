"""Hits that touch in one sensor, such as the pixels of a cluster, are merged into one cluster."""
